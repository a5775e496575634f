#include "capture/gather.h"

#include <stdlib.h>
#include <string.h>

#include "base/integers.h"

enum { SHORT_RUN = 8 }; // a call to memcpy costs more than so many moves
enum { CACHE_LINE = 64, USUAL_BAND_BYTES = 16 << 10, MOST_BAND_BYTES = 8 << 20, LEAST_LINES = 2, TILE_LENGTH = 64 };

// Each size has its own loop, in which the copy is one move.
static void copy_run(char *to, const char *from, int64_t count, int64_t stride, int bytes) {
    if (stride == bytes && count > SHORT_RUN)
        memcpy(to, from, (size_t)(count * bytes));
    else if (bytes == 1)
        for (int64_t i = 0; i < count; i++)
            to[i] = from[i * stride];
    else if (bytes == 2)
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * 2, from + i * stride, 2);
    else if (bytes == 4)
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * 4, from + i * stride, 4);
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * 8, from + i * stride, 8);
}

static const char *address_of(const sb_array *array, int64_t index, int64_t *position) {
    const char *address = array->data;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        position[axis] = index % array->size[axis];
        index /= array->size[axis];
        address += position[axis] * array->stride[axis];
    }
    return address;
}

// From the start of one run along the last axis to that of the next, in bytes.
static int64_t next_run(const sb_array *array, int64_t *position) {
    int64_t step = 0;
    for (int axis = array->rank - 2; axis >= 0; axis--) {
        if (++position[axis] < array->size[axis])
            return step + array->stride[axis];
        position[axis] = 0;
        step -= (array->size[axis] - 1) * array->stride[axis];
    }
    return step;
}

static void copy_runs(const sb_array *array, int64_t first, int64_t count, char *to) {
    int last = array->rank - 1, bytes = sb_encoding_bytes(array->encoding);
    int64_t position[SB_ARRAY_AXES], length = array->size[last], stride = array->stride[last];
    const char *run = address_of(array, first, position);
    int64_t column = first % length;
    for (run -= column * stride; count > 0; run += next_run(array, position), column = 0) {
        int64_t taken = sb_min(count, length - column);
        copy_run(to, run + column * stride, taken, stride, bytes);
        to += taken * bytes;
        count -= taken;
    }
}

static void transpose_plainly(const sb_transposition *block) {
    for (int64_t first = 0; first < block->length; first += TILE_LENGTH)
        for (int64_t line = 0; line < block->lines; line++)
            copy_run(block->to + line * block->pitch + first * block->bytes,
                     block->from + line * block->bytes + first * block->stride,
                     sb_min(TILE_LENGTH, block->length - first), block->stride, block->bytes);
}

static void fill_band(sb_gatherer *self, int64_t element) {
    const sb_array *array = self->array;
    int last = array->rank - 1, bytes = sb_encoding_bytes(array->encoding);
    int64_t position[SB_ARRAY_AXES], line = element / self->width, size = array->size[self->axis];
    line -= line % size % self->lines;
    sb_transposition block = {.from = address_of(array, line * self->width, position),
                              .to = self->band,
                              .lines = sb_min(self->lines, size - line % size),
                              .length = array->size[last],
                              .stride = array->stride[last],
                              .pitch = self->width * bytes,
                              .bytes = bytes};
    for (int64_t done = 0; done < self->width; done += block.length) {
        if (!self->transpose || !self->transpose(&block))
            transpose_plainly(&block);
        block.from += next_run(array, position);
        block.to += block.length * bytes;
    }
    self->first = line * self->width;
    self->end = self->first + block.lines * self->width;
}

sb_gatherer sb_gatherer_of(const sb_array *array, sb_transposer *transpose) {
    sb_gatherer self = {.array = array, .transpose = transpose, .axis = array->rank - 1, .width = 1};
    int bytes = sb_encoding_bytes(array->encoding);
    while (self.axis >= 0 && array->stride[self.axis] != bytes)
        self.width *= array->size[self.axis--];
    if (self.axis < 0 || self.width == 1)
        return self;

    int64_t line_bytes = self.width * bytes, per_cache_line = CACHE_LINE / bytes;
    self.lines = sb_round_up(sb_divide_up(USUAL_BAND_BYTES, line_bytes), per_cache_line);
    self.lines = sb_min(sb_min(self.lines, MOST_BAND_BYTES / line_bytes), array->size[self.axis]);
    // Not sb_allocate: zeroing would cost a pass of its own, and a failure here is no error.
    if (self.lines >= LEAST_LINES && array->size[self.axis] * line_bytes > CACHE_LINE)
        self.band = aligned_alloc(CACHE_LINE, (size_t)sb_round_up(self.lines * line_bytes, CACHE_LINE));
    return self;
}

void sb_gatherer_release(sb_gatherer *gatherer) {
    free(gatherer->band);
    gatherer->band = NULL;
}

const void *sb_gather_elements(sb_gatherer *gatherer, int64_t first, int64_t count, void *spare) {
    const sb_array *array = gatherer->array;
    int bytes = sb_encoding_bytes(array->encoding);
    if (sb_array_is_dense(array))
        return array->data + first * bytes;
    if (!gatherer->band) {
        copy_runs(array, first, count, spare);
        return spare;
    }
    for (int64_t at = first, end = first + count; at < end; at = gatherer->end) {
        if (at < gatherer->first || at >= gatherer->end)
            fill_band(gatherer, at);
        const char *from = gatherer->band + (at - gatherer->first) * bytes;
        if (at == first && end <= gatherer->end)
            return from;
        memcpy((char *)spare + (at - first) * bytes, from, (size_t)((sb_min(end, gatherer->end) - at) * bytes));
    }
    return spare;
}
