// What the host, in C, and the kernels, in CUDA, agree on. Each kernel takes one of these structures, on a grid of one
// dimension. Indices and offsets have 32 bits, which is what a GPU is fast at. They are unsigned, so that a sum may
// pass through a negative part, such as the padding's.
#pragma once

#include "capture/fingerprint_rule.h"
#include "engine/math/formula_list.h"
#include "seeds/stream.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { SB_WARP = 32, SB_BLOCK_THREADS = 256 /* but for the tiled product */ };

// Division by a multiplication and a shift (Granlund and Montgomery, 1994), for numbers below 2^31.
typedef struct {
    uint32_t value, multiplier, shift;
} sb_divisor;

SB_INLINE sb_divisor sb_divisor_of(int64_t value) {
    sb_divisor divisor = {(uint32_t)value, 0, 0};
    while ((int64_t)1 << divisor.shift < value)
        divisor.shift++;
    divisor.multiplier = (uint32_t)(((((int64_t)1 << divisor.shift) - value) << 32) / value + 1);
    return divisor;
}

// Returns the remainder, and leaves the quotient in *number.
SB_INLINE uint32_t sb_split_off(uint32_t *number, sb_divisor divisor) {
    uint32_t whole = *number;
    *number = ((uint32_t)((uint64_t)whole * divisor.multiplier >> 32) + whole) >> divisor.shift;
    return whole - *number * divisor.value;
}

// Products and convolutions

// An sb_index, with its axes innermost first.
typedef struct {
    uint32_t length;
    bool nested; // if not, stride[0] is all there is to it
    sb_divisor size[2];
    uint32_t stride[3], step[3][2];
} sb_device_index;

// An sb_matrix. One that is not bounded has an extent of 1 by 1, and no steps.
typedef struct {
    float *data;
    uint32_t origin, group_stride, start[2], extent[2];
    bool bounded;
    sb_device_index rows, columns;
} sb_device_matrix;

// C = A B', so that the sum runs along the columns of both operands.
typedef struct {
    sb_device_matrix a, b, c;
    const float *bias; // may be NULL
    uint32_t bias_stride, bias_group_stride;
    sb_divisor groups, across, down; // tiles of a group's C; or, for kernels with no tiles, its columns and rows
    uint32_t block_length;           // the contract's
    // A thread block takes `span` terms: all the sum's blocks in turn, or one, which then goes to a C of its own.
    uint32_t span, span_stride;
    bool wide_stores; // C's columns come in aligned fours
} sb_contraction_arguments;

// How a tile of an operand is read: in aligned fours along one of its indices, or one element at a time.
typedef enum { SB_FOURS_ALONG_SUM, SB_FOURS_ACROSS_SUM, SB_SINGLY } sb_reading;

// Rows, columns and terms of a tile; a thread's rows and columns; the blocks that an SM is to hold; whether it has a
// kernel that reads singly; and the percentage of an SM's peak that it is reckoned to reach.
#define SB_TILES(X)                                                                                                    \
    X(128, 128, 8, 16, 8, 2, false, 90)                                                                                \
    X(128, 64, 16, 8, 8, 2, false, 82)                                                                                 \
    X(64, 64, 16, 8, 4, 3, true, 65)                                                                                   \
    X(128, 32, 16, 8, 4, 2, true, 62)                                                                                  \
    X(32, 32, 32, 4, 4, 4, true, 40)

// Both operands are read singly, or neither. NULL if the tile has no such kernel.
const void *sb_tiled_kernel(int rows, int columns, sb_reading a, sb_reading b);
// A thread for each output, for groups too thin to fill a tile. It has this many terms on their way at once.
enum { SB_THIN_TERMS = 16 };
const void *sb_thin_kernel(void);
// Adds up the `span` results, `span_stride` apart, that lie densely at a.data, and then the bias, into C.
const void *sb_add_blocks_kernel(void);

// Maps and reductions

// An sb_loops, innermost first. In a wide kernel that loop goes over fours, and an input's stride there is 4 or 0.
typedef struct {
    int rank;
    sb_divisor size[SB_MAX_RANK];
    uint32_t stride[SB_MAX_RANK][SB_MAX_OPERANDS];
} sb_device_loops;

typedef struct {
    float *data[SB_MAX_OPERANDS]; // inputs, then outputs
    float constant[SB_MAX_CONSTANTS];
    sb_device_loops elements;
    sb_divisor element_count;
} sb_map_arguments;

// One level of a reduction. A warp's worth of threads takes each chunk of each element.
typedef struct {
    sb_map_arguments map;
    sb_device_loops terms;
    uint32_t term_count, chunks, chunk_stride; // the last is the outputs'
    bool maximum;
    bool terms_adjoin; // in memory, so neighbouring threads take neighbouring terms; else neighbouring elements
} sb_reduce_arguments;

const void *sb_map_kernel(sb_formula formula, bool wide);
const void *sb_reduce_kernel(sb_formula formula, bool wide);

// A thread for each Philox block.
typedef struct {
    float *data;
    sb_stream stream;
    uint64_t time, first_index;
    uint32_t count;
} sb_random_arguments;

const void *sb_random_kernel(void);

// Windows, gathers and sparse products: a thread for each element written

typedef struct {
    void *data;
    sb_divisor size[4];
    uint32_t stride[4];
} sb_device_tensor;

typedef struct {
    sb_device_tensor image, result, positions; // or their gradients; a mean has no positions
    uint32_t count;
    int32_t size[2], padding[2];
    sb_divisor stride[2];
    bool counts_padding;
} sb_window_arguments;

typedef struct {
    sb_device_tensor source, columns, picked; // or their gradients
    uint32_t count;
} sb_gather_arguments;

typedef struct {
    sb_device_tensor starts, places, weights, source, result;
    uint32_t count;
} sb_sparse_arguments;

// A thread for each line.
typedef struct {
    sb_device_tensor terms, result;
    uint32_t count;
    bool multiplies;
} sb_scan_arguments;

const void *sb_sparse_product_kernel(void);
const void *sb_scan_kernel(void);
const void *sb_window_kernel(bool gradient);
const void *sb_gather_kernel(bool gradient);

// Fingerprints

typedef struct {
    uint32_t hash[2][SB_ROW_LENGTH], sign_bit[SB_ROW_LENGTH];
} sb_device_keys;

// What a row adds to each of a segment's sums, then to each of its squares.
enum { SB_ROW_DOUBLES = SB_SKETCH_SUMS + SB_ROW_LANES };

// A unit is an element, or half of one that has 64 bits: what makes one word of the hash.
typedef struct {
    const char *data;
    sb_encoding encoding;
    sb_device_loops units;
    uint32_t count;  // of an item's units
    sb_divisor rows; // of an item's elements
    bool wide;       // the units are dense, in aligned fours
    const sb_device_keys *keys;
    double *by_row; // for a sketch
    sb_fingerprint_sums *sums;
    // With no `sums`, each of many items adds its `values` to a word of its own.
    uint32_t items;
    int64_t item_stride; // in bytes
    uint64_t *item_values;
} sb_fingerprint_arguments;

// Each warp takes whole rows, on a grid of any size.
const void *sb_fingerprint_kernel(int element_bytes, bool sketched);
// One block, with a thread for each of each segment's SB_ROW_DOUBLES.
const void *sb_sketch_kernel(void);

#ifdef __cplusplus
}
#endif
