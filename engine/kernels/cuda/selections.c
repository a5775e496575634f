// Launches pooling windows and gathers.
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
