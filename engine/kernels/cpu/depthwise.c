// Depthwise convolutions and their gradients. They do little arithmetic for each byte, so each tensor is passed over
// just once: a task takes a slice of the channels, and keeps the few rows under its windows in a ring, between margins
// of zeros.
#include <stdlib.h>
#include <string.h>

#include "base/fpu.h"
#include "base/integers.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/contraction.h"
#include "engine/kernels/cpu/cpu.h"

enum { MOST_TAPS = 64, MOST_SPAN = 16, MOST_SLICE = 256 };

typedef struct {
    const sb_cpu *cpu;
    const sb_launch *launch;
    sb_margins margins;
    const sb_tensor *filter;
    const sb_tensor *walked;              // row by row: the output, or for the filter's gradient the output's gradient
    int64_t taps, channels, pitch;        // a pitch is the floats from one pixel or tap to the next
    int64_t slice, slices, parts;         // a part is a range of rows, or one of the contract's blocks
    int64_t span, ring_pitch, row_floats; // of a ring, which has one more row, of zeros
    // Filters are laid out [tap][pitch]: the weights and then the bias, or each block's sums.
    float *rings, *filters;
    int64_t filter_floats;
} plan;

// What one task has.
typedef struct {
    const plan *plan;
    int64_t first_channel;
    float *ring;
    int64_t held[MOST_SPAN]; // 1 + the row in each place, counted over all samples
    int64_t source_offsets[MOST_TAPS], filter_offsets[MOST_TAPS];
    sb_depthwise_run run;
} share;

static int64_t span_of(const sb_geometry *geometry, int axis) {
    return (geometry->size[axis] - 1) * geometry->dilation[axis] + 1;
}

bool sb_suits_depthwise(const sb_launch *launch) {
    if (!sb_is_contraction(launch) || launch->primitive == SB_PRODUCT)
        return false;
    const sb_geometry *geometry = &launch->geometry;
    sb_convolution_roles roles = sb_roles_of(launch);
    return geometry->groups > 1 && roles.image->shape.size[3] == geometry->groups &&
           roles.result->shape.size[3] == geometry->groups && roles.image->stride[3] == 1 &&
           roles.result->stride[3] == 1 && geometry->size[0] * geometry->size[1] <= MOST_TAPS &&
           span_of(geometry, 0) <= MOST_SPAN;
}

static bool is_filter_gradient(const plan *self) {
    return self->launch->primitive == SB_CONVOLUTION_FILTER_GRADIENT;
}

static bool is_input_gradient(const plan *self) {
    return self->launch->primitive == SB_CONVOLUTION_INPUT_GRADIENT;
}

static int64_t count_pixels(const plan *self) {
    return sb_shape_count(&self->walked->shape) / self->channels;
}

// An odd number of cache lines, so that a window's lines spread over all sets of the cache.
static int64_t pitch_for(int64_t channels) {
    return (sb_divide_up(channels, SB_LINE_FLOATS) | 1) * SB_LINE_FLOATS;
}

static plan make_plan(const sb_cpu *cpu, const sb_launch *launch) {
    const sb_geometry *geometry = &launch->geometry;
    sb_convolution_roles roles = sb_roles_of(launch);
    plan self = {cpu,
                 launch,
                 sb_margins_of(launch),
                 roles.filter,
                 launch->primitive == SB_CONVOLUTION_INPUT_GRADIENT ? roles.image : roles.result,
                 .taps = geometry->size[0] * geometry->size[1],
                 .channels = geometry->groups,
                 .pitch = pitch_for(geometry->groups),
                 .span = span_of(geometry, 0)};
    int64_t pixels = count_pixels(&self),
            tasks = sb_pool_task_count(cpu->pool, pixels * self.channels, SB_ELEMENT_GRAIN);
    self.parts = is_filter_gradient(&self) ? sb_divide_up(pixels, sb_block_length(pixels))
                                           : sb_min(tasks, pixels / self.walked->shape.size[2]);
    int64_t slices = sb_max(sb_divide_up(self.channels, MOST_SLICE), tasks / self.parts);
    self.slice = sb_round_up(sb_divide_up(self.channels, slices), SB_LINE_FLOATS);
    self.slices = sb_divide_up(self.channels, self.slice);
    self.ring_pitch = pitch_for(self.slice);
    self.row_floats =
        (self.margins.before[1] + self.margins.source->shape.size[2] + self.margins.after[1]) * self.ring_pitch;
    self.filter_floats = (is_filter_gradient(&self) ? self.parts * self.taps : self.taps + 1) * self.pitch;
    return self;
}

static int64_t ring_floats(const plan *self) {
    return (self->span + 1) * self->row_floats;
}

// Where column 0 of that row of the source is in the ring.
static int64_t fetch_row(share *own, int64_t sample, int64_t row) {
    const plan *self = own->plan;
    const sb_tensor *source = self->margins.source;
    int64_t rows = source->shape.size[1], columns = source->shape.size[2], channels = own->run.channels;
    int64_t place = row < 0 || row >= rows ? self->span : row % self->span;
    int64_t start = place * self->row_floats + self->margins.before[1] * self->ring_pitch;
    if (place == self->span || own->held[place] == 1 + sample * rows + row)
        return start;
    own->held[place] = 1 + sample * rows + row;
    const float *from =
        (const float *)source->data + sample * source->stride[0] + row * source->stride[1] + own->first_channel;
    if (channels == self->ring_pitch && source->stride[2] == channels)
        memcpy(own->ring + start, from, (size_t)(columns * channels) * sizeof(float));
    else
        for (int64_t column = 0; column < columns; column++)
            memcpy(own->ring + start + column * self->ring_pitch, from + column * source->stride[2],
                   (size_t)channels * sizeof(float));
    return start;
}

// The taps along an axis that are terms at a position that is walked, and the positions in the source that they take.
typedef struct {
    int64_t count, tap[MOST_TAPS], source[MOST_TAPS];
} terms;

static void find_terms(const plan *self, int axis, int64_t position, terms *found) {
    const sb_geometry *geometry = &self->launch->geometry;
    int64_t stride = geometry->stride[axis];
    found->count = 0;
    for (int64_t tap = 0; tap < geometry->size[axis]; tap++) {
        int64_t shift = tap * geometry->dilation[axis] - geometry->padding[axis];
        if (is_input_gradient(self) && (position - shift) % stride != 0)
            continue;
        found->source[found->count] = is_input_gradient(self) ? (position - shift) / stride : position * stride + shift;
        found->tap[found->count++] = tap;
    }
}

// `stride` is how far the source moves from one pixel to the next, which has to be the way that it does between taps.
static bool can_slide(const terms *columns, int64_t stride) {
#define X(across, apart)                                                                                               \
    if (columns->count == (across) && llabs(stride) == (apart))                                                        \
        return columns->count > 1 && (columns->source[1] - columns->source[0]) * (apart) == stride;
    SB_DEPTHWISE_ROWS(X)
#undef X
    return false;
}

// Sets the run to start at a pixel of a row, which is counted over all samples. An input's gradient goes leftwards, as
// its taps do, and through the columns of one phase of the stride, which have the same taps.
static void aim(share *own, int64_t line, int64_t column) {
    const plan *self = own->plan;
    const sb_tensor *walked = self->walked;
    const sb_geometry *geometry = &self->launch->geometry;
    int64_t sample = line / walked->shape.size[1], row = line % walked->shape.size[1];
    int64_t stride = is_input_gradient(self) ? -1 : geometry->stride[1];
    terms rows, columns;
    find_terms(self, 0, row, &rows);
    find_terms(self, 1, column, &columns);
    bool slides = can_slide(&columns, stride);

    sb_depthwise_run *run = &own->run;
    run->pixels = (float *)walked->data + sample * walked->stride[0] + row * walked->stride[1] +
                  column * walked->stride[2] + own->first_channel;
    run->pixel_step = walked->stride[2] * (is_input_gradient(self) ? -geometry->stride[1] : 1);
    run->across = slides ? columns.count : 1;
    run->stride = slides ? llabs(stride) : 1;
    run->source_step = stride / run->stride * self->ring_pitch;
    run->filter_step = slides ? (columns.tap[1] - columns.tap[0]) * self->pitch : 0;
    run->rows = 0;
    for (int64_t down = 0; down < rows.count; down++) {
        int64_t start = fetch_row(own, sample, rows.source[down]);
        for (int64_t i = 0; i < columns.count; i += run->across) {
            own->source_offsets[run->rows] = start + columns.source[i] * self->ring_pitch;
            own->filter_offsets[run->rows++] = (rows.tap[down] * geometry->size[1] + columns.tap[i]) * self->pitch;
        }
    }
}

static void convolve_rows(share *own, int64_t part) {
    const plan *self = own->plan;
    const int64_t *size = self->walked->shape.size;
    int64_t phases = is_input_gradient(self) ? self->launch->geometry.stride[1] : 1;
    own->run.addend = own->run.filter + self->taps * self->pitch;
    int64_t lines = size[0] * size[1], end = sb_part_start(lines, self->parts, part + 1);
    for (int64_t line = sb_part_start(lines, self->parts, part); line < end; line++) {
        for (int64_t phase = 0; phase < sb_min(phases, size[2]); phase++) {
            aim(own, line, is_input_gradient(self) ? size[2] - 1 - phase : 0);
            own->run.count = sb_divide_up(size[2] - phase, phases);
            self->cpu->inner->depthwise->convolve(&own->run);
        }
    }
}

static void correlate_block(share *own, int64_t block) {
    const plan *self = own->plan;
    int64_t pixels = count_pixels(self), length = sb_block_length(pixels), width = self->walked->shape.size[2];
    own->run.filter += block * self->taps * self->pitch;
    for (int64_t tap = 0; tap < self->taps; tap++)
        memset(own->run.filter + tap * self->pitch, 0,
               (size_t)sb_round_up(own->run.channels, SB_LINE_FLOATS) * sizeof(float));
    for (int64_t at = block * length, end = sb_min(at + length, pixels); at < end; at += own->run.count) {
        aim(own, at / width, at % width);
        own->run.count = sb_min(width - at % width, end - at);
        self->cpu->inner->depthwise->correlate(&own->run);
    }
}

static void run_share(void *context, int64_t task, int thread) {
    const plan *self = context;
    share own = {self, task % self->slices * self->slice, self->rings + thread * ring_floats(self)};
    own.run = (sb_depthwise_run){own.ring, own.source_offsets, self->filters + own.first_channel, own.filter_offsets,
                                 .channels = sb_min(self->slice, self->channels - own.first_channel)};
    if (is_filter_gradient(self))
        correlate_block(&own, task / self->slices);
    else
        convolve_rows(&own, task / self->slices);
}

// Tasks write only between the margins, and what they leave beyond a short slice reaches no result.
static void clear_ring(void *context, int64_t task, int thread) {
    (void)thread;
    const plan *self = context;
    memset(self->rings + task * ring_floats(self), 0, (size_t)ring_floats(self) * sizeof(float));
}

static float *filter_tap(const plan *self, int64_t tap) {
    const sb_tensor *filter = self->filter;
    return (float *)filter->data + tap / filter->shape.size[2] * filter->stride[1] +
           tap % filter->shape.size[2] * filter->stride[2];
}

// The addend is never -0, so that adding it also turns a sum of -0 into +0.
static void pack_filter(const plan *self) {
    memset(self->filters, 0, (size_t)self->filter_floats * sizeof(float));
    for (int64_t tap = 0; tap < self->taps; tap++) {
        const float *from = filter_tap(self, tap);
        for (int64_t channel = 0; channel < self->channels; channel++)
            self->filters[tap * self->pitch + channel] = from[channel * self->filter->stride[0]];
    }
    const sb_tensor *bias = &self->launch->in[2];
    for (int64_t channel = 0; self->launch->input_count == 3 && channel < self->channels; channel++)
        self->filters[self->taps * self->pitch + channel] =
            ((const float *)bias->data)[channel * bias->stride[0]] + 0.0F;
}

static void fold_tap(void *context, int64_t tap, int thread) {
    (void)thread;
    const plan *self = context;
    float *total = self->filters + tap * self->pitch, *to = filter_tap(self, tap);
    int64_t block_floats = self->taps * self->pitch;
    self->cpu->inner->elementwise->combine(SB_SUM, total, total + block_floats, self->channels, self->parts - 1,
                                           block_floats);
    for (int64_t channel = 0; channel < self->channels; channel++)
        to[channel * self->filter->stride[0]] = total[channel] + 0.0F;
}

static sb_status run(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    plan self = make_plan(sb_cpu_of(backend), launch);
    sb_pool *pool = self.cpu->pool;
    self.filters = call.workspace;
    self.rings = self.filters + self.filter_floats;
    sb_fpu_state found = sb_fpu_enter();
    sb_pool_run(pool, sb_pool_threads(pool), clear_ring, &self);
    if (!is_filter_gradient(&self))
        pack_filter(&self);
    sb_pool_run(pool, self.parts * self.slices, run_share, &self);
    if (is_filter_gradient(&self))
        sb_pool_run(pool, self.taps, fold_tap, &self);
    sb_fpu_leave(found);
    return SB_OK;
}

sb_kernel sb_cpu_depthwise(const sb_cpu *cpu, const sb_launch *launch) {
    plan self = make_plan(cpu, launch);
    int64_t floats = self.filter_floats + sb_pool_threads(cpu->pool) * ring_floats(&self);
    return (sb_kernel){run, floats * SB_ELEMENT_BYTES, {cpu->inner->name}};
}
