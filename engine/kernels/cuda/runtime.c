// The calls into the CUDA runtime that everything shares: errors, memory and launches.
#include "base/integers.h"
#include "engine/kernels/cuda/cuda.h"

static sb_status driver_too_old(const sb_cuda *cuda) {
    int major = CUDART_VERSION / 1000;
    const char *needed = major == 12 ? "525 or newer" : major == 13 ? "580 or newer" : "a newer one";
    return SB_FAIL(
        SB_UNSUPPORTED,
        "the NVIDIA driver is too old: release %s supports CUDA up to %d.%d, and this build has the runtime of "
        "%d.%d. Update the driver to %s%s",
        cuda->driver.release, SB_CUDA_VERSION_PARTS(cuda->driver.ceiling), SB_CUDA_VERSION_PARTS(CUDART_VERSION),
        needed,
        cuda->driver.ceiling >= 12000 ? ", or build samebits again with a toolkit no newer than the driver" : "");
}

static sb_status no_kernel_image(const sb_cuda *cuda) {
    int capability = cuda->gpu.capability;
    return SB_FAIL(
        SB_UNSUPPORTED,
        "no kernel image fits the %s: it has compute capability %d.%d, and this build has code for %s. Build "
        "again with %sscripts/build -DSAMEBITS_CUDA_FAMILIES=%d",
        cuda->gpu.name, SB_CAPABILITY_PARTS(capability), SB_CUDA_FAMILIES,
        capability < 75 && CUDART_VERSION >= 13000 ? "toolkit 12, the last that knows this GPU, and " : "", capability);
}

static sb_status ptx_too_new(const sb_cuda *cuda) {
    return SB_FAIL(
        SB_UNSUPPORTED,
        "this build has code for %s, so for the %s (%d.%d) the driver must compile PTX. It cannot: release %s "
        "knows CUDA up to %d.%d, and the PTX is from %s. Update the driver, or build again with scripts/build "
        "-DSAMEBITS_CUDA_FAMILIES=%d",
        SB_CUDA_FAMILIES, cuda->gpu.name, SB_CAPABILITY_PARTS(cuda->gpu.capability), cuda->driver.release,
        SB_CUDA_VERSION_PARTS(cuda->driver.ceiling), SB_CUDA_TOOLKIT, cuda->gpu.capability);
}

sb_status sb_cuda_check(const sb_cuda *cuda, cudaError_t error, const char *doing) {
    if (error == cudaSuccess)
        return SB_OK;
    cudaGetLastError(); // or a library might later take it for its own
    switch (error) {
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorInsufficientDriver: return driver_too_old(cuda);
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorNoKernelImageForDevice: return no_kernel_image(cuda);
    case cudaErrorUnsupportedPtxVersion: return ptx_too_new(cuda);
    case cudaErrorMemoryAllocation:
        return SB_FAIL(SB_NO_MEMORY,
                       "the %s ran out of its %.0f MB of memory while %s; nvidia-smi lists the programs that hold it",
                       cuda->gpu.name, (double)cuda->gpu.memory_bytes / 1e6, doing);
    default:
        return SB_FAIL(SB_SYSTEM, "the %s failed while %s: %s (%s)", cuda->gpu.name, doing, cudaGetErrorString(error),
                       cudaGetErrorName(error));
    }
}

static sb_status allocate(const sb_backend *backend, int64_t bytes, void **memory) {
    const sb_cuda *cuda = sb_cuda_of(backend);
    size_t available, total;
    cudaError_t error = cudaMalloc(memory, (size_t)sb_max(bytes, 1));
    sb_status status = sb_cuda_check(cuda, error, "allocating");
    if (status != SB_NO_MEMORY || cudaMemGetInfo(&available, &total) != cudaSuccess)
        return status;
    return SB_FAIL(SB_NO_MEMORY, "out of GPU memory: %.1f MB are needed, and the %s has %.1f of its %.1f MB free%s",
                   (double)sb_round_up(bytes, 100000) / 1e6, cuda->gpu.name, (double)available / 1e6,
                   (double)total / 1e6,
                   (size_t)bytes < total ? " (nvidia-smi lists the programs that hold the rest)" : "");
}

static void release(const sb_backend *backend, void *memory) {
    cudaStreamSynchronize(backend->stream);
    cudaFree(memory);
}

// From pageable memory, the runtime has read the source when an asynchronous copy returns.
static sb_status copy(const sb_backend *backend, void *to, const void *from, int64_t bytes, sb_direction direction) {
    static const enum cudaMemcpyKind kinds[] = {[SB_TO_DEVICE] = cudaMemcpyHostToDevice,
                                                [SB_FROM_DEVICE] = cudaMemcpyDeviceToHost,
                                                [SB_ON_DEVICE] = cudaMemcpyDeviceToDevice};
    cudaError_t error = cudaMemcpyAsync(to, from, (size_t)bytes, kinds[direction], backend->stream);
    if (error == cudaSuccess && direction == SB_FROM_DEVICE)
        error = cudaStreamSynchronize(backend->stream);
    return sb_cuda_check(sb_cuda_of(backend), error, "working");
}

static sb_status clear(const sb_backend *backend, void *memory, int64_t bytes) {
    return sb_cuda_check(sb_cuda_of(backend), cudaMemsetAsync(memory, 0, (size_t)bytes, backend->stream), "working");
}

static sb_status free_bytes(const sb_backend *backend, int64_t *bytes) {
    size_t available, total;
    SB_TRY(sb_cuda_check(sb_cuda_of(backend), cudaMemGetInfo(&available, &total), "counting its free memory"));
    *bytes = (int64_t)available;
    return SB_OK;
}

const sb_device_memory sb_cuda_memory = {allocate, release, copy, clear, free_bytes};

sb_status sb_cuda_launch(const sb_cuda *cuda, const void *kernel, int64_t blocks, int threads, void *arguments,
                         sb_call call) {
    dim3 grid = {(unsigned)blocks, 1, 1}, block = {(unsigned)threads, 1, 1};
    return sb_cuda_check(cuda, cudaLaunchKernel(kernel, grid, block, &arguments, 0, call.stream), "starting a kernel");
}

sb_status sb_cuda_launch_threads(const sb_cuda *cuda, const void *kernel, int64_t threads, void *arguments,
                                 sb_call call) {
    return sb_cuda_launch(cuda, kernel, sb_divide_up(threads, SB_BLOCK_THREADS), SB_BLOCK_THREADS, arguments, call);
}
