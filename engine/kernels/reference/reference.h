// The reference kernels: one output at a time, in the order that docs/numerics.md states, with no thought for speed.
#pragma once

#include "engine/kernels/backend.h"

// For any launch. Other backends fall back on it where they have nothing better.
sb_kernel sb_reference_kernel(void);

void sb_reference_product(const sb_launch *launch);
void sb_reference_convolution(const sb_launch *launch);
void sb_reference_convolution_input_gradient(const sb_launch *launch);
void sb_reference_convolution_filter_gradient(const sb_launch *launch);
void sb_reference_map(const sb_launch *launch);
void sb_reference_reduce(const sb_launch *launch);
void sb_reference_random(const sb_launch *launch);
void sb_reference_window(const sb_launch *launch);
void sb_reference_window_gradient(const sb_launch *launch);
void sb_reference_gather(const sb_launch *launch);
void sb_reference_gather_gradient(const sb_launch *launch);
void sb_reference_sparse_product(const sb_launch *launch);
void sb_reference_scan(const sb_launch *launch);

// Elements by logical index.
static inline float *sb_float_at(const sb_tensor *tensor, int64_t index) {
    return (float *)tensor->data + sb_offset_of(tensor, index);
}

static inline int32_t *sb_integer_at(const sb_tensor *tensor, int64_t index) {
    return (int32_t *)tensor->data + sb_offset_of(tensor, index);
}

// The four coordinates of an element of an image or a filter.
typedef struct {
    int64_t sample, row, column, channel;
} sb_pixel;

static inline sb_pixel sb_pixel_of(const sb_tensor *image, int64_t index) {
    const int64_t *size = image->shape.size;
    return (sb_pixel){index / size[3] / size[2] / size[1], index / size[3] / size[2] % size[1],
                      index / size[3] % size[2], index % size[3]};
}

static inline bool sb_is_inside(const sb_tensor *image, sb_pixel at) {
    return at.row >= 0 && at.row < image->shape.size[1] && at.column >= 0 && at.column < image->shape.size[2];
}

static inline int64_t sb_pixel_offset(const sb_tensor *image, sb_pixel at) {
    const int64_t *stride = image->stride;
    return at.sample * stride[0] + at.row * stride[1] + at.column * stride[2] + at.channel * stride[3];
}

// +0 outside the image.
static inline float sb_read_pixel(const sb_tensor *image, sb_pixel at) {
    return sb_is_inside(image, at) ? ((const float *)image->data)[sb_pixel_offset(image, at)] : 0.0F;
}

// Along one axis: the input position that a tap of the window at an output position reads.
static inline int64_t sb_tap_position(const sb_geometry *geometry, int axis, int64_t output, int64_t tap) {
    return output * geometry->stride[axis] - geometry->padding[axis] + tap * geometry->dilation[axis];
}
