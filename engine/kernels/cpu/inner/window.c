// Pooling and its gradient, vectorized across channels. Positions travel as the bits of floats.
#include "base/vector/vector.h"
#include "engine/kernels/cpu/inner/inner.h"
#include "engine/kernels/window_bounds.h"

// One sample of an operand.
typedef struct {
    float *data;
    int64_t row_stride, column_stride;
} plane;

static plane plane_of(const sb_tensor *tensor, int64_t sample) {
    return (plane){(float *)tensor->data + sample * tensor->stride[0], tensor->stride[1], tensor->stride[2]};
}

static inline float *pixel(plane image, int64_t row, int64_t column) {
    return image.data + row * image.row_stride + column * image.column_stride;
}

static inline sb_floats position_bits(int64_t position) {
    sb_words zero = {0};
    return sb_from_bits(zero + (uint32_t)position);
}

// What one output pixel is made from.
typedef struct {
    const sb_launch *launch;
    plane from, to, positions;
    int64_t row, column, width;
    sb_span rows, columns;
} window;

SB_TEMPLATE void take_maximum(const window *self, int64_t channel, int64_t count) {
    sb_floats largest = sb_splat(-__builtin_inff());
    sb_floats position = position_bits(self->rows.first * self->width + self->columns.first);
    for (int64_t y = self->rows.first; y < self->rows.end; y++) {
        for (int64_t x = self->columns.first; x < self->columns.end; x++) {
            sb_floats value = sb_load_first(pixel(self->from, y, x) + channel, count);
            sb_mask wins = (value > largest) | sb_is_nan(value);
            largest = sb_select(wins, value, largest);
            position = sb_select(wins, position_bits(y * self->width + x), position);
        }
    }
    sb_store_first(pixel(self->to, self->row, self->column) + channel, largest, count);
    sb_store_first(pixel(self->positions, self->row, self->column) + channel, position, count);
}

SB_TEMPLATE void take_mean(const window *self, int64_t channel, int64_t count) {
    sb_floats sum = sb_splat(0);
    for (int64_t y = self->rows.first; y < self->rows.end; y++)
        for (int64_t x = self->columns.first; x < self->columns.end; x++)
            sum += sb_load_first(pixel(self->from, y, x) + channel, count);
    float divisor = sb_window_divisor(self->launch, &self->launch->in[0].shape, self->row, self->column);
    sb_store_first(pixel(self->to, self->row, self->column) + channel, sum / divisor, count);
}

// The sum is never -0, so adding +0 for a window that chose another position is the same as skipping it.
SB_TEMPLATE void collect_maxima(const window *self, int64_t channel, int64_t count) {
    sb_floats sum = sb_splat(0);
    sb_words here = sb_bits(position_bits(self->row * self->width + self->column));
    for (int64_t y = self->rows.first; y < self->rows.end; y++) {
        for (int64_t x = self->columns.first; x < self->columns.end; x++) {
            sb_mask chosen = sb_bits(sb_load_first(pixel(self->positions, y, x) + channel, count)) == here;
            sum += sb_select(chosen, sb_load_first(pixel(self->from, y, x) + channel, count), sb_splat(0));
        }
    }
    sb_store_first(pixel(self->to, self->row, self->column) + channel, sum, count);
}

SB_TEMPLATE void collect_means(const window *self, int64_t channel, int64_t count) {
    sb_floats sum = sb_splat(0);
    for (int64_t y = self->rows.first; y < self->rows.end; y++)
        for (int64_t x = self->columns.first; x < self->columns.end; x++)
            sum += sb_load_first(pixel(self->from, y, x) + channel, count) /
                   sb_window_divisor(self->launch, &self->launch->out[0].shape, y, x);
    sb_store_first(pixel(self->to, self->row, self->column) + channel, sum, count);
}

typedef void channel_kernel(const window *self, int64_t channel, int64_t count);

SB_TEMPLATE void run_row(const sb_launch *launch, int64_t sample, int64_t row, bool forward, channel_kernel *kernel) {
    const sb_geometry geometry = launch->geometry;
    const sb_shape from = launch->in[0].shape, to = launch->out[0].shape;
    window self = {.launch = launch, .from = plane_of(&launch->in[0], sample), .to = plane_of(&launch->out[0], sample)};
    if (launch->combine == SB_MAXIMUM)
        self.positions = plane_of(forward ? &launch->out[1] : &launch->in[1], sample);
    self.row = row;
    self.width = forward ? from.size[2] : to.size[2];
    self.rows =
        forward ? sb_window_span(&geometry, 0, row, from.size[1]) : sb_windows_over(&geometry, 0, row, from.size[1]);

    int64_t channels = to.size[3], whole = channels / SB_LANES * SB_LANES;
    for (self.column = 0; self.column < to.size[2]; self.column++) {
        self.columns = forward ? sb_window_span(&geometry, 1, self.column, from.size[2])
                               : sb_windows_over(&geometry, 1, self.column, from.size[2]);
        for (int64_t channel = 0; channel < whole; channel += SB_LANES)
            kernel(&self, channel, SB_LANES);
        if (whole < channels)
            kernel(&self, whole, channels - whole);
    }
}

static void forward(const sb_launch *launch, int64_t sample, int64_t row) {
    if (launch->combine == SB_MAXIMUM)
        run_row(launch, sample, row, true, take_maximum);
    else
        run_row(launch, sample, row, true, take_mean);
}

static void gradient(const sb_launch *launch, int64_t sample, int64_t row) {
    if (launch->combine == SB_MAXIMUM)
        run_row(launch, sample, row, false, collect_maxima);
    else
        run_row(launch, sample, row, false, collect_means);
}

const sb_inner_window SB_OF_VARIANT(sb_inner_window) = {forward, gradient};
