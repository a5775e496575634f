// The way from the engine to a GPU, which says what stands in it.
#include "base/modules.h"
#include "engine/kernels/gpu/modules.h"

enum { OLDEST_CAPABILITY = 50 }; // of toolkit 12

sb_status sb_load_cuda(const sb_cuda_module **module) {
    const void *interface;
    if (sb_load_module("cuda", &interface) != SB_OK)
        return SB_FAIL(SB_UNSUPPORTED,
                       "the CUDA module did not load: %s. scripts/build makes it where nvcc is on the PATH",
                       sb_last_error());
    *module = interface;
    return SB_OK;
}

sb_status sb_cuda_backend(int gpu, sb_mode mode, sb_backend **backend) {
    sb_driver driver;
    if (sb_probe_driver(&driver) != SB_OK)
        return SB_FAIL(SB_UNSUPPORTED, "%s. In exact mode --device cpu gives the same bits", sb_last_error());
    if (gpu < 0 || gpu >= driver.gpu_count)
        return SB_FAIL(SB_UNSUPPORTED, "there is no cuda:%d; the last GPU is cuda:%d", gpu, driver.gpu_count - 1);
    const sb_gpu *card = &driver.gpus[gpu];
    if (card->capability < OLDEST_CAPABILITY)
        return SB_FAIL(
            SB_UNSUPPORTED,
            "the %s has compute capability %d.%d, which CUDA 12 and later have dropped. On this machine only "
            "recording and the CPU engine apply; --device cpu gives the same bits",
            card->name, SB_CAPABILITY_PARTS(card->capability));
    const sb_cuda_module *module;
    SB_TRY(sb_load_cuda(&module));
    return module->open(&driver, gpu, mode, backend);
}
