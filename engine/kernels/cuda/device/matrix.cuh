// Finding an element of a contraction's matrix. A convolution's image is read where it lies: an element's place is the
// sum of a part from its row and a part from its column, and one that falls in the padding is +0.
#pragma once

#include "engine/kernels/cuda/device/common.cuh"

struct place {
    uint32_t offset, image_row, image_column;
};

SB_DEVICE place operator+(const place &a, const place &b) {
    return {a.offset + b.offset, a.image_row + b.image_row, a.image_column + b.image_column};
}

SB_DEVICE place place_of(const sb_device_index &index, uint32_t value) {
    if (!index.nested)
        return {value * index.stride[0], 0, 0};
    uint32_t inner = sb_split_off(&value, index.size[0]), middle = sb_split_off(&value, index.size[1]);
    return {inner * index.stride[0] + middle * index.stride[1] + value * index.stride[2],
            inner * index.step[0][0] + middle * index.step[1][0] + value * index.step[2][0],
            inner * index.step[0][1] + middle * index.step[1][1] + value * index.step[2][1]};
}

// A row past the last reads the last again, which spares the loads a test. Its results are never stored.
SB_DEVICE place place_of_row(const sb_device_matrix &matrix, uint32_t group, uint32_t row, uint32_t width = 1) {
    place corner = {matrix.origin + group * matrix.group_stride, matrix.start[0], matrix.start[1]};
    return corner + place_of(matrix.rows, min(row, matrix.rows.length - width));
}

// A term past the end is put outside the image. Zeros at the end of a chain change no bit but the sign of a zero,
// which the total loses anyway.
SB_DEVICE place place_of_term(const sb_device_matrix &matrix, uint32_t term, uint32_t end) {
    place at = place_of(matrix.columns, term);
    at.image_row = term < end ? at.image_row : 1U << 31;
    return at;
}

template <int count> SB_DEVICE floats<count> read(const sb_device_matrix &matrix, const place &at) {
    floats<count> values = {};
    if (at.image_row < matrix.extent[0] && at.image_column < matrix.extent[1])
        values = floats_at<count>(matrix.data + at.offset);
    return values;
}

SB_DEVICE float bias_of(const sb_contraction_arguments &problem, uint32_t group, uint32_t column) {
    return problem.bias ? problem.bias[group * problem.bias_group_stride + column * problem.bias_stride] : 0.0F;
}
