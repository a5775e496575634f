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

int64_t sb_cuda_sketch_workspace_bytes(int64_t elements) {
    return sb_divide_up(elements, SB_ROW_LENGTH) * SB_ROW_DOUBLES * (int64_t)sizeof(double);
}

int64_t sb_cuda_fingerprint_workspace_bytes(const sb_tensor *tensor) {
    return sb_cuda_sketch_workspace_bytes(sb_shape_count(&tensor->shape));
}

// For an array that is not empty. The results' addresses are left to the caller.
static sb_status describe(const sb_cuda *cuda, const sb_array *array, int64_t items, int64_t item_stride,
                          sb_fingerprint_arguments *arguments) {
    int bytes = sb_encoding_bytes(array->encoding);
    int64_t unit = sb_min(bytes, sizeof(uint32_t)), rows = sb_divide_up(sb_array_count(array), SB_ROW_LENGTH);
    sb_array units = *array;
    sb_array_add_axis(&units, bytes / unit, unit);
    int64_t count = sb_array_count(&units), span = 1, address_bits = (int64_t)(uintptr_t)array->data | item_stride;
    bool regular = address_bits % unit == 0;
    for (int axis = 0; axis < units.rank; axis++) {
        regular &= units.stride[axis] >= 0 && units.stride[axis] % unit == 0;
        span += (units.size[axis] - 1) * (units.stride[axis] / unit);
    }
    if (!regular || units.rank > SB_MAX_RANK)
        return SB_FAIL(SB_UNSUPPORTED, "the kernels take aligned elements, on up to %d axes that cannot be merged",
                       SB_MAX_RANK);
    if (sb_max(count, span) > SB_CUDA_MOST_ELEMENTS || items > SB_CUDA_MOST_ELEMENTS / rows)
        return SB_FAIL(SB_UNSUPPORTED, "the kernels take up to %lld elements, or half as many of 64 bits",
                       SB_CUDA_MOST_ELEMENTS);

    *arguments = (sb_fingerprint_arguments){.data = array->data,
                                            .encoding = array->encoding,
                                            .units.rank = units.rank,
                                            .count = (uint32_t)count,
                                            .rows = sb_divisor_of(rows),
                                            .wide = sb_array_is_dense(array) && address_bits % (4 * unit) == 0,
                                            .keys = cuda->keys,
                                            .items = (uint32_t)items,
                                            .item_stride = item_stride};
    for (int loop = 0, axis = units.rank - 1; axis >= 0; loop++, axis--) {
        arguments->units.size[loop] = sb_divisor_of(units.size[axis]);
        arguments->units.stride[loop][0] = (uint32_t)(units.stride[axis] / unit);
    }
    return SB_OK;
}

static sb_status launch_rows(const sb_cuda *cuda, sb_fingerprint_arguments *arguments, bool sketched, sb_call call) {
    int64_t threads = (int64_t)arguments->items * arguments->rows.value * SB_WARP;
    int64_t most_threads = (int64_t)cuda->gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR * SB_BLOCK_THREADS;
    return sb_cuda_launch_threads(cuda, sb_fingerprint_kernel(sb_encoding_bytes(arguments->encoding), sketched),
                                  sb_min(threads, most_threads), arguments, call);
}

sb_status sb_cuda_array_sums(const sb_cuda *cuda, const sb_array *array, bool sketched, sb_fingerprint_sums *sums,
                             sb_call call) {
    if (sb_array_count(array) == 0)
        return SB_OK;
    sb_fingerprint_arguments arguments;
    SB_TRY(describe(cuda, array, 1, 0, &arguments));
    arguments.by_row = call.workspace;
    arguments.sums = sums;
    sketched &= sb_is_floating(array->encoding);
    SB_TRY(launch_rows(cuda, &arguments, sketched, call));
    return sketched ? sb_cuda_launch(cuda, sb_sketch_kernel(), 1, SB_MOST_SEGMENTS * SB_ROW_DOUBLES, &arguments, call)
                    : SB_OK;
}

sb_status sb_cuda_item_values(const sb_cuda *cuda, const sb_array *first, int64_t items, int64_t stride,
                              uint64_t *values, sb_call call) {
    if (items == 0 || sb_array_count(first) == 0)
        return SB_OK;
    sb_fingerprint_arguments arguments;
    SB_TRY(describe(cuda, first, items, stride, &arguments));
    arguments.item_values = values;
    return launch_rows(cuda, &arguments, false, call);
}
