// Reads an array's elements in logical order. Where memory runs along another axis than the last, as in a transposed
// or channels-last tensor, it transposes a band at a time, so that each cache line is fetched once. Private to
// capture/.
#pragma once

#include "capture/array.h"

// Line i starts at from + i * bytes, and its elements are `stride` bytes apart. It becomes dense, at to + i * pitch.
typedef struct {
    const char *from;
    char *to;
    int64_t lines, length, stride, pitch;
    int bytes;
} sb_transposition;

// Returns false if it has no kernel for these sizes.
typedef bool sb_transposer(const sb_transposition *block);

// For one thread. It owns the band.
typedef struct {
    const sb_array *array;
    sb_transposer *transpose;
    int axis;             // along which elements adjoin in memory
    int64_t width, lines; // the elements under one index of that axis, and the indices that a band holds
    char *band;           // NULL if bands would not help, or there is no memory for one
    int64_t first, end;   // the elements now in it
} sb_gatherer;

// `transpose` may be NULL.
sb_gatherer sb_gatherer_of(const sb_array *array, sb_transposer *transpose);
void sb_gatherer_release(sb_gatherer *gatherer);

// Returns `count` elements from index `first`, dense and valid until the next call: in `spare` unless they already
// lie so somewhere else.
const void *sb_gather_elements(sb_gatherer *gatherer, int64_t first, int64_t count, void *spare);
