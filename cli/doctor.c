// What this machine has, and whether each backend on it gives the right bits.
#include <stdio.h>
#include <stdlib.h>

#include "base/modules.h"
#include "base/page.h"
#include "capture/environment.h"
#include "cli/command.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/gpu/modules.h"
#include "engine/kernels/known_answers.h"
#include "engine/ranks/nccl.h"

typedef struct {
    sb_page page;
    int passed, failed;
} checkup;

static void say(checkup *self, const char *label, const char *text) {
    sb_page_paragraph(&self->page, SB_PIECE(&self->page, "  %-11s", label), text);
}

// Something that this machine lacks is no failure. A wrong answer or a crash is.
static bool examine(checkup *self, const char *label, sb_status opened, sb_backend *const *backend,
                    const char *success) {
    sb_status status = opened == SB_OK ? sb_check_known_answers(*backend) : opened;
    bool lacking = status == SB_UNSUPPORTED || status == SB_NO_MEMORY;
    self->passed += status == SB_OK;
    self->failed += status != SB_OK && !lacking;
    say(self, label,
        status == SB_OK ? success
                        : SB_PIECE(&self->page, "%s: %s", lacking ? "unavailable" : "FAILED", sb_last_error()));
    if (opened == SB_OK)
        sb_backend_destroy(*backend);
    return opened == SB_OK;
}

static void examine_cpu(checkup *self) {
    sb_page *page = &self->page;
    sb_entries facts = {0};
    sb_describe_machine(&page->arena, &facts);
    sb_page_line(page, SB_PIECE(page, "CPU: %s, %s usable cores", sb_entries_value(&facts, "cpu"),
                                sb_entries_value(&facts, "cpu.cores")));
    sb_backend *backend;
    for (sb_isa isa = 0; isa < SB_ISA_COUNT; isa++) {
        if (sb_isa_available(isa))
            examine(self, sb_isa_names[isa], sb_cpu_backend(isa, 2, &backend), &backend,
                    isa == sb_isa_best() ? "ok: the known bits (the default)" : "ok: the known bits");
        else
            say(self, sb_isa_names[isa], "not on this CPU");
    }
    examine(self, "vendor", sb_openblas_backend(sb_isa_best(), 2, &backend), &backend,
            "ok: OpenBLAS is within rounding of the known answers");
}

static void describe_library(checkup *self, const char *label, bool products) {
    const void *interface;
    bool loaded = sb_load_module(sb_vendor_module_name(products), &interface) == SB_OK;
    const sb_vendor_module *module = loaded ? interface : NULL;
    say(self, label,
        module ? SB_PIECE(&self->page, "%zu.%zu.%zu, for %s in vendor and fast mode",
                          SB_VENDOR_VERSION_PARTS(module->version()), products ? "products" : "convolutions")
               : SB_PIECE(&self->page, "not loaded, and not needed in exact mode: %s", sb_last_error()));
}

static void describe_software(checkup *self, const sb_driver *driver) {
    sb_page *page = &self->page;
    sb_page_line(page, "CUDA");
    say(self, "driver",
        driver->ceiling ? SB_PIECE(page,
                                   "release %s, which runs programs up to CUDA %d.%d. That is the \"CUDA Version\" of "
                                   "nvidia-smi: a ceiling, not an installed toolkit.",
                                   driver->release, SB_CUDA_VERSION_PARTS(driver->ceiling))
                        : "none");
    const sb_cuda_module *module;
    if (sb_load_cuda(&module) != SB_OK) {
        say(self, "runtime", SB_PIECE(page, "none: %s", sb_last_error()));
        return;
    }
    say(self, "runtime",
        SB_PIECE(page, "%d.%d, built into samebits. It needs a driver for CUDA %d.0 or later.",
                 SB_CUDA_VERSION_PARTS(module->runtime), module->runtime / 1000));
    say(self, "toolkit",
        SB_PIECE(page, "%s, whose nvcc compiled the kernels and is not needed to run them", module->toolkit));
    say(self, "kernels",
        SB_PIECE(page, "for compute capability %s, which a driver compiles for newer GPUs", module->families));
    describe_library(self, "cuBLAS", true);
    describe_library(self, "cuDNN", false);
}

static void examine_gpus(checkup *self) {
    sb_page *page = &self->page;
    sb_driver driver;
    const char *absence = sb_probe_driver(&driver) == SB_OK ? "" : SB_PIECE(page, "%s", sb_last_error());
    describe_software(self, &driver);
    sb_page_paragraph(page, "No GPU: ", absence);
    for (int i = 0; i < driver.gpu_count; i++) {
        const sb_gpu *gpu = &driver.gpus[i];
        sb_page_line(page, SB_PIECE(page, "GPU cuda:%d: %s, compute capability %d.%d, %d SMs, %.0f MB", i, gpu->name,
                                    SB_CAPABILITY_PARTS(gpu->capability), gpu->multiprocessors,
                                    (double)gpu->memory_bytes / 1e6));
        sb_backend *backend;
        if (!examine(self, "exact", sb_cuda_backend(i, SB_MODE_EXACT, &backend), &backend, "ok: the known bits"))
            continue;
        for (sb_mode mode = SB_MODE_VENDOR; mode < SB_MODE_COUNT; mode++)
            examine(self, sb_mode_names[mode], sb_cuda_backend(i, mode, &backend), &backend,
                    "ok: cuBLAS and cuDNN are within rounding of the known answers");
    }
}

static void describe_transports(checkup *self) {
    sb_page *page = &self->page;
    sb_page_line(page, "Ranks");
    say(self, "MPI", // only a launcher's ranks load it
        sb_has_module("mpi") ? "the module is there, for mpirun -n N samebits train"
                             : "no module, so a training is one process. scripts/build makes it where Open MPI's "
                               "headers (libopenmpi-dev) are installed.");
    const void *interface;
    const sb_nccl_module *nccl = sb_load_module("nccl", &interface) == SB_OK ? interface : NULL;
    say(self, "NCCL",
        nccl ? SB_PIECE(page, "%zu.%zu.%zu, for gradients between ranks that each have a GPU",
                        SB_VENDOR_VERSION_PARTS(nccl->version()))
             : SB_PIECE(page, "not loaded, so ranks on GPUs send gradients through the host: %s", sb_last_error()));
}

static int run(cli_arguments *arguments) {
    (void)arguments;
    sb_text out = {0};
    checkup self = {.page.out = &out};
    sb_page_line(&self.page, SB_PIECE(&self.page, "samebits %s, numerics %d", sb_version(), SB_NUMERICS_VERSION));
    examine_cpu(&self);
    examine_gpus(&self);
    describe_transports(&self);
    sb_page_line(&self.page,
                 self.failed
                     ? SB_PIECE(&self.page, "FAILED on %d of %d backends. Do not trust their results.", self.failed,
                                self.failed + self.passed)
                     : SB_PIECE(&self.page, "All %d backends that run here give the known answers.", self.passed));
    return cli_finish(sb_page_finish(&self.page), &out, self.failed ? EXIT_TROUBLE : EXIT_SUCCESS);
}

const cli_command cli_doctor = {
    .name = "doctor",
    .summary = "List this machine's CPU paths and GPUs, and test that they give the right bits",
    .operands = "",
    .options = (const cli_option[]){{0}},
    .example = "samebits doctor",
    .run = run,
};
