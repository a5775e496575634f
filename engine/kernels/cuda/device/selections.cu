// Pooling windows and gathers. In their gradients each element collects what it is owed, so there are no atomics.
#include "engine/kernels/cuda/device/common.cuh"

namespace {

// Channels come fastest, so a warp reads and writes neighbouring memory.
struct pixel {
    uint32_t sample, row, column, channel;

    SB_DEVICE pixel(const sb_device_tensor &image, uint32_t number) : sample(number) {
        channel = sb_split_off(&sample, image.size[3]);
        column = sb_split_off(&sample, image.size[2]);
        row = sb_split_off(&sample, image.size[1]);
    }

    template <class type = float> SB_DEVICE type &in(const sb_device_tensor &image) const {
        const uint32_t *stride = image.stride;
        return static_cast<type *>(
            image.data)[sample * stride[0] + row * stride[1] + column * stride[2] + channel * stride[3]];
    }
};

struct span {
    uint32_t first, end;
};

SB_DEVICE span window_span(const sb_window_arguments &work, int axis, uint32_t output) {
    int32_t first = static_cast<int32_t>(output * work.stride[axis].value) - work.padding[axis];
    return {static_cast<uint32_t>(max(first, 0)),
            min(static_cast<uint32_t>(first + work.size[axis]), work.image.size[axis + 1].value)};
}

SB_DEVICE span windows_over(const sb_window_arguments &work, int axis, uint32_t input) {
    uint32_t last = input + work.padding[axis];
    uint32_t first = max(static_cast<int32_t>(last) - work.size[axis] + 1, 0) + work.stride[axis].value - 1;
    sb_split_off(&first, work.stride[axis]);
    sb_split_off(&last, work.stride[axis]);
    return {first, min(last + 1, work.result.size[axis + 1].value)};
}

SB_DEVICE float mean_divisor(const sb_window_arguments &work, const pixel &output) {
    span rows = window_span(work, 0, output.row), columns = window_span(work, 1, output.column);
    return static_cast<float>(work.counts_padding ? work.size[0] * work.size[1]
                                                  : (rows.end - rows.first) * (columns.end - columns.first));
}

__global__ void __launch_bounds__(SB_BLOCK_THREADS) window(const sb_window_arguments work) {
    if (thread_number() >= work.count)
        return;
    const pixel output(work.result, thread_number());
    const span rows = window_span(work, 0, output.row), columns = window_span(work, 1, output.column);
    const uint32_t width = work.image.size[2].value;
    float sum = 0, largest = -__builtin_inff();
    uint32_t position = rows.first * width + columns.first;
    pixel tap = output;
    for (tap.row = rows.first; tap.row < rows.end; tap.row++) {
        for (tap.column = columns.first; tap.column < columns.end; tap.column++) {
            float value = tap.in(work.image);
            sum += value;
            if (value > largest || sb_is_nan(value)) {
                largest = value;
                position = tap.row * width + tap.column;
            }
        }
    }
    if (work.positions.data)
        output.in<uint32_t>(work.positions) = position;
    output.in(work.result) = work.positions.data ? largest : sum / mean_divisor(work, output);
}

__global__ void __launch_bounds__(SB_BLOCK_THREADS, 4) window_gradient(const sb_window_arguments work) {
    if (thread_number() >= work.count)
        return;
    const pixel input(work.image, thread_number());
    const span rows = windows_over(work, 0, input.row), columns = windows_over(work, 1, input.column);
    const uint32_t position = input.row * work.image.size[2].value + input.column;
    float sum = 0;
    pixel output = input;
    for (output.row = rows.first; output.row < rows.end; output.row++) {
        for (output.column = columns.first; output.column < columns.end; output.column++) {
            if (!work.positions.data)
                sum += output.in(work.result) / mean_divisor(work, output);
            else if (output.in<uint32_t>(work.positions) == position)
                sum += output.in(work.result);
        }
    }
    input.in(work.image) = sum;
}

template <class type = float> SB_DEVICE type &cell(const sb_device_tensor &matrix, uint32_t row, uint32_t column) {
    return static_cast<type *>(matrix.data)[row * matrix.stride[0] + column * matrix.stride[1]];
}

__global__ void __launch_bounds__(SB_BLOCK_THREADS) gather(const sb_gather_arguments work) {
    uint32_t row = thread_number();
    if (row >= work.count)
        return;
    uint32_t pick = sb_split_off(&row, work.picked.size[1]), column = cell<uint32_t>(work.columns, row, pick);
    cell(work.picked, row, pick) =
        column < work.source.size[1].value ? cell(work.source, row, column) : __builtin_nanf("");
}

__global__ void __launch_bounds__(SB_BLOCK_THREADS) gather_gradient(const sb_gather_arguments work) {
    uint32_t row = thread_number();
    if (row >= work.count)
        return;
    uint32_t column = sb_split_off(&row, work.source.size[1]);
    float sum = 0;
    for (uint32_t pick = 0; pick < work.picked.size[1].value; pick++)
        if (cell<uint32_t>(work.columns, row, pick) == column)
            sum += cell(work.picked, row, pick);
    cell(work.source, row, column) = sum;
}

} // namespace

const void *sb_window_kernel(bool gradient) {
    return gradient ? SB_ADDRESS_OF(window_gradient) : SB_ADDRESS_OF(window);
}

const void *sb_gather_kernel(bool gradient) {
    return gradient ? SB_ADDRESS_OF(gather_gradient) : SB_ADDRESS_OF(gather);
}
