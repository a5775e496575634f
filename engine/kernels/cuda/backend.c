#include <stdio.h>
#include <stdlib.h>

#include "base/modules.h"
#include "capture/record.h"
#include "engine/kernels/cuda/cuda.h"

static sb_status check_size(const sb_tensor *tensor) {
    if (sb_max(sb_span_of(tensor), sb_shape_count(&tensor->shape)) <= SB_CUDA_MOST_ELEMENTS)
        return SB_OK;
    return SB_FAIL(SB_UNSUPPORTED,
                   "a tensor of %s is beyond the CUDA kernels' limit of %lld elements; raise train.shards, or use "
                   "--device cpu",
                   sb_shape_format(&tensor->shape).text, SB_CUDA_MOST_ELEMENTS);
}

static sb_kernel exact_kernel(const sb_cuda *cuda, const sb_launch *launch, const sb_choice *wish) {
    switch (launch->primitive) {
    case SB_MAP: return sb_cuda_map();
    case SB_REDUCE: return sb_cuda_reduce(launch);
    case SB_RANDOM: return sb_cuda_random();
    case SB_WINDOW:
    case SB_WINDOW_GRADIENT: return sb_cuda_window();
    case SB_GATHER:
    case SB_GATHER_GRADIENT: return sb_cuda_gather();
    case SB_SPARSE_PRODUCT: return sb_cuda_sparse_product();
    case SB_SCAN: return sb_cuda_scan();
    default: return sb_cuda_contraction(cuda, launch, wish);
    }
}

static sb_status choose(const sb_backend *backend, const sb_launch *launch, const sb_choice *wish, sb_kernel *kernel) {
    const sb_cuda *cuda = sb_cuda_of(backend);
    for (int i = 0; i < launch->input_count; i++)
        SB_TRY(check_size(&launch->in[i]));
    for (int i = 0; i < launch->output_count; i++)
        SB_TRY(check_size(&launch->out[i]));
    if (cuda->vendors && sb_is_contraction(launch))
        return sb_vendors_choose(cuda, launch, wish, kernel);
    *kernel = exact_kernel(cuda, launch, wish);
    return SB_OK;
}

static sb_status fingerprint(const sb_backend *backend, const sb_tensor *tensor, bool sketched,
                             sb_fingerprint_sums *sums, sb_call call) {
    SB_TRY(check_size(tensor));
    sb_array array;
    sb_array_of_tensor(tensor, &array);
    return sb_cuda_array_sums(sb_cuda_of(backend), &array, sketched, sums, call);
}

static void describe(const sb_backend *backend, sb_arena *arena, sb_entries *environment) {
    const sb_cuda *cuda = sb_cuda_of(backend);
    // Vendors choose and round by the GPU.
    const char *steers = cuda->vendors ? SB_ROLE_KERNELS : SB_ROLE_MACHINE;
    const sb_entry facts[] = {
        {"device", sb_arena_format(arena, "cuda:%d", cuda->ordinal), SB_ROLE_MACHINE},
        {"gpu", cuda->gpu.name, steers},
        {"gpu.capability", sb_arena_format(arena, "%d.%d", SB_CAPABILITY_PARTS(cuda->gpu.capability)), steers},
        {"gpu.multiprocessors", sb_arena_format(arena, "%d", cuda->gpu.multiprocessors), steers},
        {"gpu.memory_mb", sb_arena_format(arena, "%.0f", (double)cuda->gpu.memory_bytes / 1e6), SB_ROLE_MACHINE},
        {"cuda.driver", cuda->driver.release, SB_ROLE_MACHINE},
        {"cuda.driver_ceiling", sb_arena_format(arena, "%d.%d", SB_CUDA_VERSION_PARTS(cuda->driver.ceiling)),
         SB_ROLE_MACHINE},
        {"cuda.runtime", sb_arena_format(arena, "%d.%d", SB_CUDA_VERSION_PARTS(CUDART_VERSION)), SB_ROLE_MACHINE},
        {"cuda.toolkit", SB_CUDA_TOOLKIT, SB_ROLE_MACHINE},
        {"cuda.code", cuda->code, SB_ROLE_MACHINE},
    };
    for (int i = 0; i < SB_COUNT(facts); i++)
        sb_entries_add(arena, environment, facts[i]);
    if (cuda->vendors)
        sb_vendors_describe(cuda->vendors, arena, environment);

    const char *steers_cublas = cuda->vendors ? SB_ROLE_KERNELS " cuBLAS" : SB_ROLE_MACHINE;
    const char *const variables[][2] = {
        {"NVIDIA_TF32_OVERRIDE", steers},
        {"CUBLAS_WORKSPACE_CONFIG", steers_cublas},
        {"CUBLAS_EMULATE_SINGLE_PRECISION", steers_cublas},
        {"CUBLAS_EMULATION_STRATEGY", steers_cublas},
        {"CUDNN_FORWARD_COMPAT_DISABLE", cuda->vendors ? SB_ROLE_KERNELS " cuDNN" : SB_ROLE_MACHINE},
        {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", steers},
        {"CUDA_FORCE_PTX_JIT", steers},
    };
    for (int i = 0; i < SB_COUNT(variables); i++) {
        const char *value = getenv(variables[i][0]);
        if (value)
            sb_entries_add(arena, environment,
                           (sb_entry){sb_arena_format(arena, "env.%s", variables[i][0]), value, variables[i][1]});
    }
}

static void destroy(sb_backend *backend) {
    sb_cuda *cuda = (sb_cuda *)backend;
    if (backend->stream)
        cudaStreamSynchronize(backend->stream);
    sb_vendors_destroy(cuda->vendors);
    if (cuda->keys)
        cudaFree(cuda->keys);
    if (backend->stream)
        cudaStreamDestroy(backend->stream);
    sb_free(cuda);
}

static sb_status start(sb_cuda *cuda, sb_mode mode) {
    SB_TRY(sb_cuda_check(cuda, cudaSetDevice(cuda->ordinal), "starting"));
    // Code is loaded lazily. Asking after one kernel finds out now whether any fits this GPU.
    struct cudaFuncAttributes kernel;
    SB_TRY(sb_cuda_check(cuda, cudaFuncGetAttributes(&kernel, sb_random_kernel()), "loading the kernels"));
    snprintf(cuda->code, sizeof cuda->code, "for %d.%d, from PTX for %d.%d", SB_CAPABILITY_PARTS(kernel.binaryVersion),
             SB_CAPABILITY_PARTS(kernel.ptxVersion));
    cudaStream_t stream;
    SB_TRY(sb_cuda_check(cuda, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "starting"));
    cuda->backend.stream = stream;
    SB_TRY(sb_cuda_make_keys(cuda));
    return mode == SB_MODE_EXACT ? SB_OK : sb_vendors_create(cuda, mode);
}

static sb_status open_gpu(const sb_driver *driver, int gpu, sb_mode mode, sb_backend **backend) {
    sb_cuda *cuda = sb_allocate(1, sizeof *cuda);
    if (!cuda)
        return SB_NO_MEMORY;
    cuda->backend = (sb_backend){choose,
                                 fingerprint,
                                 describe,
                                 destroy,
                                 sb_cuda_fingerprint_workspace_bytes,
                                 &sb_cuda_memory,
                                 .variants = mode == SB_MODE_EXACT ? sb_cuda_variants : NULL};
    cuda->driver = *driver;
    cuda->ordinal = gpu;
    cuda->gpu = driver->gpus[gpu];
    sb_status status = start(cuda, mode);
    if (status == SB_OK)
        *backend = &cuda->backend;
    else
        destroy(&cuda->backend);
    return status;
}

static const sb_cuda_module module = {CUDART_VERSION, SB_CUDA_TOOLKIT, SB_CUDA_FAMILIES, open_gpu,
                                      &sb_cuda_print_queue};
SB_MODULE(module);
