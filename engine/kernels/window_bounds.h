// Which part of an image a pooling window covers, and which windows cover a position. Both along one axis.
#pragma once

#include "base/integers.h"
#include "engine/kernels/launch.h"

typedef struct {
    int64_t first, end;
} sb_span;

static inline sb_span sb_window_span(const sb_geometry *geometry, int axis, int64_t output, int64_t input_size) {
    int64_t first = output * geometry->stride[axis] - geometry->padding[axis];
    return (sb_span){sb_max(first, 0), sb_min(first + geometry->size[axis], input_size)};
}

static inline sb_span sb_windows_over(const sb_geometry *geometry, int axis, int64_t input, int64_t output_size) {
    int64_t padded = input + geometry->padding[axis], stride = geometry->stride[axis];
    return (sb_span){sb_divide_up(sb_max(padded - geometry->size[axis] + 1, 0), stride),
                     sb_min(padded / stride + 1, output_size)};
}

// What a mean divides by, for the window at this output position of an image of that shape.
static inline float sb_window_divisor(const sb_launch *launch, const sb_shape *image, int64_t row, int64_t column) {
    const sb_geometry *geometry = &launch->geometry;
    if (launch->combine == SB_MEAN)
        return (float)(geometry->size[0] * geometry->size[1]);
    sb_span rows = sb_window_span(geometry, 0, row, image->size[1]);
    sb_span columns = sb_window_span(geometry, 1, column, image->size[2]);
    return (float)((rows.end - rows.first) * (columns.end - columns.first));
}
