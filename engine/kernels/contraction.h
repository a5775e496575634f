// Products and convolutions as one thing: C = A B, where each index of a matrix runs over nested strided axes. A
// convolution's A is then the padded image itself, with rows over (sample, row, column) and columns over (tap row, tap
// column, channel), and no im2col buffer is needed. The CPU backends implement only this.
#pragma once

#include "base/pool.h"
#include "engine/kernels/launch.h"

typedef struct {
    int rank; // at least 1; neighbours that are contiguous have been merged
    int64_t size[3], stride[3];
} sb_index;

// Element (i, j) of group g is at data[origin + g * group_stride + offset of i in rows + offset of j in columns].
typedef struct {
    float *data;
    int64_t origin, group_stride;
    sb_index rows, columns;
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

typedef struct {
    const void *context;
    int64_t (*workspace_bytes)(const void *context, const sb_contraction *problem);
    void (*run)(const void *context, const sb_contraction *problem, void *workspace);
    sb_pool *pool; // for the padding
} sb_contractor;

bool sb_is_contraction(const sb_launch *launch);
int64_t sb_contraction_workspace_bytes(const sb_launch *launch, const sb_contractor *contractor);
// Pads what needs it, and hands the contractor one problem, or for a strided input gradient several.
void sb_contract_launch(const sb_launch *launch, const sb_contractor *contractor, void *workspace);
