// The CUDA backend's parts on the host. Private to this folder, which is built as a module.
#pragma once

#include <cuda_runtime_api.h>

#include "engine/kernels/cuda/device/arguments.h"
#include "engine/kernels/gpu/modules.h"
#include "engine/kernels/loops.h"

typedef struct {
    sb_backend backend; // first, so that a pointer to one is a pointer to the other
    sb_driver driver;
    int ordinal;
    sb_gpu gpu;
    char code[48]; // which of the build's families runs
    sb_device_keys *keys;
    struct sb_vendors *vendors; // NULL in exact mode
} sb_cuda;

static inline const sb_cuda *sb_cuda_of(const sb_backend *backend) {
    return (const sb_cuda *)backend;
}

// runtime.c

extern const sb_device_memory sb_cuda_memory;
// Turns the runtime's errors into ours, with the cause and the remedy where there is one.
sb_status sb_cuda_check(const sb_cuda *cuda, cudaError_t error, const char *doing) SB_MUST_USE;
sb_status sb_cuda_launch(const sb_cuda *cuda, const void *kernel, int64_t blocks, int threads, void *arguments,
                         sb_call call) SB_MUST_USE;
// On enough blocks of SB_BLOCK_THREADS.
sb_status sb_cuda_launch_threads(const sb_cuda *cuda, const void *kernel, int64_t threads, void *arguments,
                                 sb_call call) SB_MUST_USE;

// The exact kernels

// The kernels count in 32 bits, and may look a little past the end.
#define SB_CUDA_MOST_ELEMENTS ((1LL << 31) - (1 << 20))
#define SB_CUDA_KERNEL SB_EXACT_KERNEL "cuda"

extern const sb_choice sb_cuda_variants[];
sb_kernel sb_cuda_contraction(const sb_cuda *cuda, const sb_launch *launch, const sb_choice *wish);
sb_kernel sb_cuda_map(void);
sb_kernel sb_cuda_reduce(const sb_launch *launch);
sb_kernel sb_cuda_random(void);
sb_kernel sb_cuda_window(void); // and its gradient
sb_kernel sb_cuda_gather(void); // and its gradient
sb_kernel sb_cuda_sparse_product(void);
sb_kernel sb_cuda_scan(void);

sb_device_loops sb_device_loops_of(const sb_loops *loops);

sb_status sb_cuda_make_keys(sb_cuda *cuda) SB_MUST_USE;
int64_t sb_cuda_fingerprint_workspace_bytes(const sb_tensor *tensor);
int64_t sb_cuda_sketch_workspace_bytes(int64_t elements);
// Both add to results that are zero. SB_UNSUPPORTED, with nothing launched, if the array is beyond the kernels.
sb_status sb_cuda_array_sums(const sb_cuda *cuda, const sb_array *array, bool sketched, sb_fingerprint_sums *sums,
                             sb_call call) SB_MUST_USE;
// The sums' `values` for each of `items` arrays like the first, `stride` bytes apart.
sb_status sb_cuda_item_values(const sb_cuda *cuda, const sb_array *first, int64_t items, int64_t stride,
                              uint64_t *values, sb_call call) SB_MUST_USE;

extern const sb_print_queue_calls sb_cuda_print_queue;

// The vendors' kernels

sb_status sb_vendors_create(sb_cuda *cuda, sb_mode mode) SB_MUST_USE;
void sb_vendors_destroy(struct sb_vendors *vendors);
// For a contraction. Where the library has no kernel, it is an exact one, with a remark.
sb_status sb_vendors_choose(const sb_cuda *cuda, const sb_launch *launch, const sb_choice *wish, sb_kernel *kernel)
    SB_MUST_USE;
void sb_vendors_describe(const struct sb_vendors *vendors, sb_arena *arena, sb_entries *environment);

// Times kernels of one launch on made-up operands, and gives the fastest. Those that fail or do not fit are passed
// over.
sb_status sb_cuda_autotune(const sb_cuda *cuda, const sb_launch *launch, const sb_kernel *kernels, int count,
                           int *fastest) SB_MUST_USE;
