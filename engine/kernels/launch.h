// The primitives. A launch describes one call completely, with strided tensors, and knows nothing of graphs; it owns no
// memory. Images are [sample, row, column, channel] and filters [output channel, row, column, input channel] by their
// logical axes, in any layout. Outputs do not overlap inputs, except that a map may work in place.
#pragma once

#include "base/memory.h"
#include "base/tensor.h"
#include "engine/math/formula_list.h"
#include "seeds/stream.h"

typedef enum {
    SB_PRODUCT,                     // a [G, M, K], b [G, K, N], maybe bias [N] -> [G, M, N]; G may be left out
    SB_CONVOLUTION,                 // image, filter, maybe bias -> image
    SB_CONVOLUTION_INPUT_GRADIENT,  // output gradient, filter -> input gradient
    SB_CONVOLUTION_FILTER_GRADIENT, // output gradient, image -> filter gradient
    SB_MAP,                         // the formula's inputs -> its outputs, all of one shape
    SB_REDUCE,                      // the formula's inputs -> its outputs, combined over the leading axes
    SB_WINDOW,                      // image -> image, and for SB_MAXIMUM where each came from (row * width + column)
    SB_WINDOW_GRADIENT,             // output gradient, and for SB_MAXIMUM those positions -> input gradient
    SB_GATHER,                      // source [R, C], columns [R, J] -> [R, J]; a column out of range gives NaN
    SB_GATHER_GRADIENT,             // output gradient [R, J], columns [R, J] -> [R, C]
    SB_RANDOM,                      // -> draws from [0, 1), dense
    // starts [R + 1], places [J], weights [J], source [G, S, C] -> [G, R, C]. Row r is the sum of the source's rows
    // places[j], times weights[j], for j from starts[r] up to starts[r + 1]. The caller vouches for these indices.
    SB_SPARSE_PRODUCT,
    SB_SCAN, // terms [G, N, C] -> their running sum or product along N
    SB_PRIMITIVE_COUNT,
} sb_primitive;

typedef enum {
    SB_SUM,
    SB_MAXIMUM,
    SB_MEAN,        // windows only: the padding counts
    SB_MEAN_INSIDE, // windows only: it does not
    SB_MULTIPLY,    // scans only
} sb_combine;

// By rows, then by columns. A convolution takes `size` from its filter; a window has one group.
typedef struct {
    int64_t size[2], stride[2], padding[2], dilation[2];
    int64_t groups;
} sb_geometry;

typedef struct {
    sb_stream stream;
    uint64_t time, first_index;
} sb_draws;

typedef struct {
    sb_primitive primitive;
    int input_count, output_count;
    sb_tensor in[SB_MAX_INPUTS], out[SB_MAX_OUTPUTS];
    int alignment; // a promise, for choosing a kernel before there are addresses: sb_alignment_of them all; or 0

    sb_formula formula;               // map, reduce
    float constant[SB_MAX_CONSTANTS]; // map, reduce
    sb_combine combine;               // reduce, window, scan
    sb_geometry geometry;             // convolution, window
    sb_draws draws;                   // random
} sb_launch;

typedef struct {
    const char *name;
    int inputs, outputs;
} sb_formula_info;

extern const sb_formula_info sb_formulas[SB_FORMULA_COUNT];
extern const char *const sb_primitive_names[SB_PRIMITIVE_COUNT];

// Whether the operands fit the primitive and each other. Kernels rely on this having passed.
sb_status sb_launch_check(const sb_launch *launch) SB_MUST_USE;

// The largest power of two that divides an address, or all of several that were or-ed, as far as any kernel cares.
enum { SB_VECTOR_ALIGNMENT = 16 };
static inline int sb_alignment_of(uintptr_t addresses) {
    return 1 << __builtin_ctzll(addresses | SB_VECTOR_ALIGNMENT);
}

// Whether it is a product or one of the convolutions, which are what vendors' libraries take over.
static inline bool sb_is_contraction(const sb_launch *launch) {
    return launch->primitive <= SB_CONVOLUTION_FILTER_GRADIENT;
}

// All that the choice of a contraction's kernel may depend on: shapes, strides unless dense, geometry and alignment.
const char *sb_problem_text(sb_arena *arena, const sb_launch *launch);

// How many positions a window takes along `axis` (0 or 1) of an input of that size; 0 if it does not fit.
int64_t sb_window_positions(const sb_geometry *geometry, int axis, int64_t input_size);

// The three tensors of any of the convolution primitives, whichever is the output.
typedef struct {
    const sb_tensor *image, *filter, *result;
} sb_convolution_roles;
sb_convolution_roles sb_roles_of(const sb_launch *launch);
