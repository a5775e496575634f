// Sparse products and scans. A thread runs one chain, and neighbouring threads have neighbouring columns.
#include "engine/kernels/cuda/device/common.cuh"

namespace {

template <class type> SB_DEVICE type element(const sb_device_tensor &list, uint32_t index) {
    return static_cast<const type *>(list.data)[index * list.stride[0]];
}

SB_DEVICE float &element(const sb_device_tensor &tensor, uint32_t group, uint32_t row, uint32_t column) {
    return static_cast<float *>(
        tensor.data)[group * tensor.stride[0] + row * tensor.stride[1] + column * tensor.stride[2]];
}

__global__ void __launch_bounds__(SB_BLOCK_THREADS) sparse_product(const sb_sparse_arguments work) {
    uint32_t group = thread_number();
    if (group >= work.count)
        return;
    uint32_t column = sb_split_off(&group, work.result.size[2]), row = sb_split_off(&group, work.result.size[1]);
    uint32_t end = element<uint32_t>(work.starts, row + 1);
    float sum = 0;
    for (uint32_t entry = element<uint32_t>(work.starts, row); entry < end; entry++)
        sum = sb_fma(element<float>(work.weights, entry),
                     element(work.source, group, element<uint32_t>(work.places, entry), column), sum);
    element(work.result, group, row, column) = sum;
}

__global__ void __launch_bounds__(SB_BLOCK_THREADS) scan(const sb_scan_arguments work) {
    uint32_t group = thread_number();
    if (group >= work.count)
        return;
    uint32_t column = sb_split_off(&group, work.terms.size[2]);
    double value = work.multiplies ? 1 : 0;
    for (uint32_t i = 0; i < work.terms.size[1].value; i++) {
        double term = element(work.terms, group, i, column);
        value = work.multiplies ? value * term : value + term;
        element(work.result, group, i, column) = static_cast<float>(value);
    }
}

} // namespace

const void *sb_sparse_product_kernel() {
    return SB_ADDRESS_OF(sparse_product);
}

const void *sb_scan_kernel() {
    return SB_ADDRESS_OF(scan);
}
