// Launches the kernels that take whole tensors: pooling windows, gathers, sparse products and scans.
#include "capture/record.h"
#include "engine/kernels/cuda/cuda.h"

static sb_device_tensor device_tensor(const sb_tensor *tensor) {
    sb_device_tensor result = {.data = tensor->data};
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        result.size[axis] = sb_divisor_of(tensor->shape.size[axis]);
        result.stride[axis] = (uint32_t)tensor->stride[axis];
    }
    return result;
}

static sb_status run_window(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    bool gradient = launch->primitive == SB_WINDOW_GRADIENT;
    const sb_tensor *image = gradient ? launch->out : launch->in, *result = gradient ? launch->in : launch->out;
    sb_window_arguments arguments = {.image = device_tensor(image),
                                     .result = device_tensor(result),
                                     .count = (uint32_t)sb_shape_count(&launch->out[0].shape),
                                     .counts_padding = launch->combine == SB_MEAN};
    if (launch->combine == SB_MAXIMUM)
        arguments.positions = device_tensor(&result[1]);
    for (int axis = 0; axis < 2; axis++) {
        arguments.size[axis] = (int32_t)launch->geometry.size[axis];
        arguments.padding[axis] = (int32_t)launch->geometry.padding[axis];
        arguments.stride[axis] = sb_divisor_of(launch->geometry.stride[axis]);
    }
    return sb_cuda_launch_threads(sb_cuda_of(backend), sb_window_kernel(gradient), arguments.count, &arguments, call);
}

sb_kernel sb_cuda_window(void) {
    return (sb_kernel){.run = run_window, .choice.name = SB_CUDA_KERNEL};
}

static sb_status run_gather(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    bool gradient = launch->primitive == SB_GATHER_GRADIENT;
    sb_gather_arguments arguments = {.source = device_tensor(gradient ? launch->out : launch->in),
                                     .columns = device_tensor(&launch->in[1]),
                                     .picked = device_tensor(gradient ? launch->in : launch->out),
                                     .count = (uint32_t)sb_shape_count(&launch->out[0].shape)};
    return sb_cuda_launch_threads(sb_cuda_of(backend), sb_gather_kernel(gradient), arguments.count, &arguments, call);
}

sb_kernel sb_cuda_gather(void) {
    return (sb_kernel){.run = run_gather, .choice.name = SB_CUDA_KERNEL};
}

static sb_status run_sparse_product(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    const sb_tensor *in = launch->in;
    sb_sparse_arguments arguments = {device_tensor(&in[0]),      device_tensor(&in[1]),
                                     device_tensor(&in[2]),      device_tensor(&in[3]),
                                     device_tensor(launch->out), (uint32_t)sb_shape_count(&launch->out[0].shape)};
    return sb_cuda_launch_threads(sb_cuda_of(backend), sb_sparse_product_kernel(), arguments.count, &arguments, call);
}

sb_kernel sb_cuda_sparse_product(void) {
    return (sb_kernel){.run = run_sparse_product, .choice.name = SB_CUDA_KERNEL};
}

static sb_status run_scan(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    const int64_t *size = launch->in[0].shape.size;
    sb_scan_arguments arguments = {device_tensor(launch->in), device_tensor(launch->out), (uint32_t)(size[0] * size[2]),
                                   launch->combine == SB_MULTIPLY};
    return sb_cuda_launch_threads(sb_cuda_of(backend), sb_scan_kernel(), arguments.count, &arguments, call);
}

sb_kernel sb_cuda_scan(void) {
    return (sb_kernel){.run = run_scan, .choice.name = SB_CUDA_KERNEL};
}
