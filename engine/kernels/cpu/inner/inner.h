// The inner loops of the CPU backend. The sources in this folder are compiled once for each instruction set, and
// everything round them (blocking, threads, strides) is shared.
#pragma once

#include "engine/kernels/launch.h"

enum { SB_TILE_ROWS = 6, SB_LINE_FLOATS = SB_ALIGNMENT / SB_ELEMENT_BYTES };

// Some rows of a product, over a stretch of the sum. They are taken in strips of SB_TILE_ROWS, and the tables of rows
// repeat their last to fill the last strip.
typedef struct {
    const float *a; // term k of row i is at a + a_rows[i] + a_terms[k]
    const int64_t *a_rows, *a_terms;
    const float *b; // as pack_b leaves it
    float *c;       // row i is contiguous, from c + c_rows[i]
    const int64_t *c_rows;
    int64_t rows, depth, columns;
    bool prefetches_a;   // its terms lie in runs
    bool resumes;        // the chains go on from what is in c, not from +0
    bool lanewise;       // each column has its own A, next to its neighbour's: a depthwise convolution
    const float *addend; // by column, padded to whole vectors, if the sums end here; else NULL
} sb_band;

typedef struct {
    const float *data;
    const int64_t *row_offsets, *column_offsets;
    int64_t rows, columns;
} sb_block;

typedef struct {
    void (*multiply)(const sb_band *band);
    // Panels of `tile_columns`, the last cut to whole vectors and filled up with zeros; each row by row.
    void (*pack_b)(const sb_block *block, float *packed);
    int lanes, tile_columns;
} sb_inner_product;

// Rows of contiguous elements; the inputs, then the outputs.
typedef struct {
    float *data[SB_MAX_INPUTS + SB_MAX_OUTPUTS];
    int64_t row_stride[SB_MAX_INPUTS + SB_MAX_OUTPUTS];
    int64_t rows, columns;
    const float *constant;
    unsigned repeated; // a bit for each input that has one value for a whole row
    // In a reduction an output's rows are the contract's lanes: row i goes into the lane (first_lane + i) mod 32.
    sb_combine combine;
    int64_t first_lane;
} sb_tile;

typedef void sb_tile_kernel(const sb_tile *tile);

typedef struct {
    sb_tile_kernel *apply[SB_FORMULA_COUNT], *accumulate[SB_LAYER_FORMULA_COUNT];
    // For each of `rounds` runs of `count` terms, `stride` apart, in turn: into[i] = combine(into[i], terms[i]).
    void (*combine)(sb_combine how, float *into, const float *terms, int64_t count, int64_t rounds, int64_t stride);
    void (*draw)(const sb_draws *draws, int64_t first, int64_t count, float *out);
    // to[i * to_stride + j] = from[j * from_stride + i], for i below `rows` and j below `columns`.
    void (*transpose)(float *to, int64_t to_stride, const float *from, int64_t from_stride, int64_t rows,
                      int64_t columns);
} sb_inner_elementwise;

// One row of the launch's output, whose channels are contiguous like those of its other operands.
typedef struct {
    void (*forward)(const sb_launch *launch, int64_t sample, int64_t row);
    void (*gradient)(const sb_launch *launch, int64_t sample, int64_t row);
} sb_inner_window;

// The rows of taps that have kernels, as X(across, stride). Any other is taken a tap at a time, by the first.
#define SB_DEPTHWISE_ROWS(X) X(1, 1) X(2, 1) X(3, 1) X(5, 1) X(3, 2) X(5, 2)

// Some channels of a run of pixels in a depthwise convolution, each pixel with its window. The sum goes through `rows`
// of `across` taps. All but `pixels` are padded to whole vectors.
typedef struct {
    // For pixel i, tap t of row r is at source + source_offsets[r] + (i * stride + t) * source_step.
    const float *source;
    const int64_t *source_offsets;
    float *filter; // that tap is at filter + filter_offsets[r] + t * filter_step
    const int64_t *filter_offsets;
    float *pixels;
    int64_t source_step, filter_step, pixel_step;
    int64_t rows, across, stride, count, channels;
    const float *addend; // for `convolve`
} sb_depthwise_run;

typedef struct {
    void (*convolve)(const sb_depthwise_run *run);  // writes the pixels
    void (*correlate)(const sb_depthwise_run *run); // goes on with the filter's chains, over the pixels
} sb_inner_depthwise;

// Some rows of a sparse product's output, counted over all its groups.
typedef struct {
    void (*multiply)(const sb_launch *launch, int64_t first_line, int64_t end_line);
} sb_inner_sparse;

typedef struct {
    const char *name;
    const sb_inner_product *product;
    const sb_inner_elementwise *elementwise;
    const sb_inner_window *window;
    const sb_inner_depthwise *depthwise;
    const sb_inner_sparse *sparse;
} sb_inner;

#define SB_DECLARE_INNER(variant)                                                                                      \
    extern const sb_inner_product sb_inner_product_##variant;                                                          \
    extern const sb_inner_elementwise sb_inner_elementwise_##variant;                                                  \
    extern const sb_inner_depthwise sb_inner_depthwise_##variant;                                                      \
    extern const sb_inner_sparse sb_inner_sparse_##variant;                                                            \
    extern const sb_inner_window sb_inner_window_##variant

SB_DECLARE_INNER(scalar);
SB_DECLARE_INNER(scalar_fma); // x86 with the instruction, which otherwise is a call into libm
SB_DECLARE_INNER(avx2);
SB_DECLARE_INNER(avx512);
SB_DECLARE_INNER(neon);

// Whether the offsets count up by one.
static inline bool sb_is_run(const int64_t *offsets, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        if (offsets[i] != offsets[0] + i)
            return false;
    return true;
}
