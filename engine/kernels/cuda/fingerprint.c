// Launches fingerprints.
#include "engine/kernels/cuda/cuda.h"

enum { BLOCKS_PER_MULTIPROCESSOR = 4 }; // enough to fill the memory bus; more would only queue at the atomics

sb_status sb_cuda_make_keys(sb_cuda *cuda) {
    sb_device_keys keys;
    for (int column = 0; column < SB_ROW_LENGTH; column++) {
        keys.hash[0][column] = sb_column_key(0, column);
        keys.hash[1][column] = sb_column_key(1, column);
        keys.sign_bit[column] = sb_column_sign(column) < 0 ? 1U << 31 : 0;
    }
    void *memory;
    SB_TRY(sb_cuda_memory.allocate(&cuda->backend, sizeof keys, &memory));
    cuda->keys = memory;
    SB_TRY(sb_cuda_memory.copy(&cuda->backend, memory, &keys, sizeof keys, SB_TO_DEVICE));
    return sb_cuda_check(cuda, cudaStreamSynchronize(cuda->backend.stream), "starting"); // for callers' other streams
}

static int64_t row_count(const sb_tensor *tensor) {
    return sb_divide_up(sb_shape_count(&tensor->shape), SB_ROW_LENGTH);
}

int64_t sb_cuda_fingerprint_workspace_bytes(const sb_tensor *tensor) {
    return row_count(tensor) * SB_ROW_DOUBLES * (int64_t)sizeof(double);
}

sb_status sb_cuda_fingerprint(const sb_backend *backend, const sb_tensor *tensor, bool sketched,
                              sb_fingerprint_sums *sums, sb_call call) {
    if (row_count(tensor) == 0)
        return SB_OK;
    const sb_cuda *cuda = sb_cuda_of(backend);
    sb_loops elements = sb_loops_over(tensor, 1, sb_axes_in_order, tensor->shape.rank, 1);
    sb_fingerprint_arguments arguments = {.data = tensor->data,
                                          .elements = sb_device_loops_of(&elements),
                                          .count = (uint32_t)sb_shape_count(&tensor->shape),
                                          .rows = (uint32_t)row_count(tensor),
                                          .floats = tensor->dtype == SB_F32,
                                          .wide =
                                              sb_is_dense(tensor) && (uintptr_t)tensor->data % SB_VECTOR_ALIGNMENT == 0,
                                          .keys = cuda->keys,
                                          .by_row = call.workspace,
                                          .sums = sums};
    sketched &= arguments.floats;
    int64_t most_threads = (int64_t)cuda->gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR * SB_BLOCK_THREADS;
    SB_TRY(sb_cuda_launch_threads(cuda, sb_fingerprint_kernel(sketched),
                                  sb_min(row_count(tensor) * SB_WARP, most_threads), &arguments, call));
    return sketched ? sb_cuda_launch(cuda, sb_sketch_kernel(), 1, SB_MOST_SEGMENTS * SB_ROW_DOUBLES, &arguments, call)
                    : SB_OK;
}
