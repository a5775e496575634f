// The matrix product and the three convolutions.
#include "base/vector/vector.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/reference/reference.h"

// A sum of products: blocks of fma chains, added in ascending order.
typedef struct {
    int64_t block_length, terms;
    float chain, total;
} dot;

static dot dot_start(int64_t depth) {
    return (dot){.block_length = sb_block_length(depth)};
}

static void dot_add(dot *sum, float a, float b) {
    sum->chain = sb_fma(a, b, sum->chain);
    if (++sum->terms % sum->block_length == 0) {
        sum->total += sum->chain;
        sum->chain = 0;
    }
}

// The total began as +0, so it is never -0.
static float dot_finish(const dot *sum, const sb_launch *launch, int64_t column) {
    float total = sum->total + sum->chain;
    return launch->input_count == 3 ? total + *sb_float_at(&launch->in[2], column) : total;
}

void sb_reference_product(const sb_launch *launch) {
    const sb_tensor *a = &launch->in[0], *b = &launch->in[1], *result = &launch->out[0];
    int last = result->shape.rank - 1;
    int64_t rows = result->shape.size[last - 1], columns = result->shape.size[last], depth = a->shape.size[last];
    for (int64_t index = 0; index < sb_shape_count(&result->shape); index++) {
        int64_t column = index % columns, group = index / columns / rows;
        const float *a_row = sb_float_at(a, index / columns * depth);
        const float *b_column = sb_float_at(b, group * depth * columns + column);
        dot sum = dot_start(depth);
        for (int64_t k = 0; k < depth; k++)
            dot_add(&sum, a_row[k * a->stride[last]], b_column[k * b->stride[last - 1]]);
        *sb_float_at(result, index) = dot_finish(&sum, launch, column);
    }
}

void sb_reference_convolution(const sb_launch *launch) {
    const sb_geometry *geometry = &launch->geometry;
    sb_convolution_roles roles = sb_roles_of(launch);
    int64_t group_inputs = roles.filter->shape.size[3], group_outputs = roles.filter->shape.size[0] / geometry->groups;
    for (int64_t index = 0; index < sb_shape_count(&roles.result->shape); index++) {
        sb_pixel out = sb_pixel_of(roles.result, index);
        dot sum = dot_start(geometry->size[0] * geometry->size[1] * group_inputs);
        for (int64_t row = 0; row < geometry->size[0]; row++) {
            for (int64_t column = 0; column < geometry->size[1]; column++) {
                for (int64_t channel = 0; channel < group_inputs; channel++) {
                    sb_pixel in = {out.sample, sb_tap_position(geometry, 0, out.row, row),
                                   sb_tap_position(geometry, 1, out.column, column),
                                   out.channel / group_outputs * group_inputs + channel};
                    dot_add(&sum, sb_read_pixel(roles.image, in),
                            sb_read_pixel(roles.filter, (sb_pixel){out.channel, row, column, channel}));
                }
            }
        }
        *sb_float_at(roles.result, index) = dot_finish(&sum, launch, out.channel);
    }
}

// Whether some output position, inside the result or not, reads this input position with this tap; and which.
static bool is_read_by(const sb_geometry *geometry, int axis, int64_t input, int64_t tap, int64_t *output) {
    int64_t distance = input - sb_tap_position(geometry, axis, 0, tap);
    *output = distance / geometry->stride[axis];
    return distance % geometry->stride[axis] == 0;
}

static int64_t count_taps(const sb_geometry *geometry, int axis, int64_t input) {
    int64_t count = 0, output;
    for (int64_t tap = 0; tap < geometry->size[axis]; tap++)
        count += is_read_by(geometry, axis, input, tap, &output);
    return count;
}

void sb_reference_convolution_input_gradient(const sb_launch *launch) {
    const sb_geometry *geometry = &launch->geometry;
    sb_convolution_roles roles = sb_roles_of(launch);
    int64_t group_inputs = roles.filter->shape.size[3], group_outputs = roles.filter->shape.size[0] / geometry->groups;
    for (int64_t index = 0; index < sb_shape_count(&roles.image->shape); index++) {
        sb_pixel in = sb_pixel_of(roles.image, index), out = {.sample = in.sample};
        dot sum = dot_start(count_taps(geometry, 0, in.row) * count_taps(geometry, 1, in.column) * group_outputs);
        for (int64_t row = 0; row < geometry->size[0]; row++) {
            for (int64_t column = 0; column < geometry->size[1]; column++) {
                if (!is_read_by(geometry, 0, in.row, row, &out.row) ||
                    !is_read_by(geometry, 1, in.column, column, &out.column))
                    continue;
                for (int64_t channel = 0; channel < group_outputs; channel++) {
                    out.channel = in.channel / group_inputs * group_outputs + channel;
                    dot_add(
                        &sum, sb_read_pixel(roles.result, out),
                        sb_read_pixel(roles.filter, (sb_pixel){out.channel, row, column, in.channel % group_inputs}));
                }
            }
        }
        *sb_float_at(roles.image, index) = dot_finish(&sum, launch, 0);
    }
}

void sb_reference_convolution_filter_gradient(const sb_launch *launch) {
    const sb_geometry *geometry = &launch->geometry;
    sb_convolution_roles roles = sb_roles_of(launch);
    int64_t group_inputs = roles.filter->shape.size[3], group_outputs = roles.filter->shape.size[0] / geometry->groups;
    const int64_t *size = roles.result->shape.size;
    for (int64_t index = 0; index < sb_shape_count(&roles.filter->shape); index++) {
        sb_pixel tap = sb_pixel_of(roles.filter, index), out = {.channel = tap.sample};
        dot sum = dot_start(size[0] * size[1] * size[2]);
        for (out.sample = 0; out.sample < size[0]; out.sample++) {
            for (out.row = 0; out.row < size[1]; out.row++) {
                for (out.column = 0; out.column < size[2]; out.column++) {
                    sb_pixel in = {out.sample, sb_tap_position(geometry, 0, out.row, tap.row),
                                   sb_tap_position(geometry, 1, out.column, tap.column),
                                   out.channel / group_outputs * group_inputs + tap.channel};
                    dot_add(&sum, sb_read_pixel(roles.result, out), sb_read_pixel(roles.image, in));
                }
            }
        }
        *sb_float_at(roles.filter, index) = dot_finish(&sum, launch, 0);
    }
}
