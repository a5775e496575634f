// Products and convolutions as one thing: C = A B, where each index of a matrix runs over nested strided axes. A
// convolution's A is then the image itself, with rows over (sample, row, column) and columns over (tap row, tap
// column, channel), and no im2col buffer is needed. The tuned backends implement only this.
#pragma once

#include "engine/kernels/launch.h"

typedef struct {
    int rank; // at least 1; neighbours that are contiguous have been merged
    int64_t size[3], stride[3];
    int64_t step[3][2]; // in a bounded matrix, the rows and columns of the image that each axis moves by
} sb_index;

// Element (i, j) of group g is at data[origin + g * group_stride + offset of i in rows + offset of j in columns].
typedef struct {
    float *data;
    int64_t origin, group_stride;
    sb_index rows, columns;
    // In a bounded matrix an element is +0, and has no address, unless `start` plus the steps lies inside `extent`.
    bool bounded;
    int64_t start[2], extent[2];
} sb_matrix;

typedef struct {
    int64_t groups, rows, columns, depth; // the depth may be 0
    sb_matrix a, b, c;
    const float *bias; // by group and column, or NULL
    int64_t bias_stride, bias_group_stride;
} sb_contraction;

// The offsets of `count` consecutive values of the index.
void sb_index_offsets(const sb_index *index, int64_t first, int64_t count, int64_t *offsets);

static inline float *sb_matrix_group(const sb_matrix *matrix, int64_t group) {
    return matrix->data + matrix->origin + group * matrix->group_stride;
}

// What to add to a finished sum. Never -0, so that adding it also turns a sum of -0 into +0.
static inline float sb_contraction_addend(const sb_contraction *problem, int64_t group, int64_t column) {
    return problem->bias ? problem->bias[group * problem->bias_group_stride + column * problem->bias_stride] + 0.0F
                         : 0.0F;
}

// C' = B' A', which has the same bits. It has no bias.
sb_contraction sb_transposed_problem(const sb_contraction *problem);

// The image that a convolution reads through windows, and how far beyond its rows and columns they reach.
typedef struct {
    const sb_tensor *source;
    int64_t before[2], after[2];
    bool any;
} sb_margins;

sb_margins sb_margins_of(const sb_launch *launch);

// A launch is one problem, or for a strided input gradient several, which write different elements.
int64_t sb_contraction_count(const sb_launch *launch);
// `padded` is a copy of the source with margins of zeros. With NULL the source is read in place, as a bounded matrix.
sb_contraction sb_lower(const sb_launch *launch, const sb_tensor *padded, int64_t part);
