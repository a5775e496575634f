// Rows of a sparse product. Each lane is one output's chain.
#include "base/integers.h"
#include "base/vector/vector.h"
#include "engine/kernels/cpu/inner/inner.h"

// The entries of one row, and the group of the source that they pick from.
typedef struct {
    const int32_t *places;
    const float *weights, *source;
    int64_t count, place_stride, weight_stride, row_stride;
} entries;

SB_TEMPLATE sb_floats chain_of_lanes(entries row, int64_t column, int64_t lanes) {
    sb_floats sum = sb_splat(0);
    for (int64_t i = 0; i < row.count; i++) {
        const float *terms = row.source + row.places[i * row.place_stride] * row.row_stride + column;
        sum = sb_fma(sb_splat(row.weights[i * row.weight_stride]), sb_load_first(terms, lanes), sum);
    }
    return sum;
}

static inline float chain(entries row, int64_t offset) {
    float sum = 0;
    for (int64_t i = 0; i < row.count; i++)
        sum = __builtin_fmaf(row.weights[i * row.weight_stride],
                             row.source[row.places[i * row.place_stride] * row.row_stride + offset], sum);
    return sum;
}

static void multiply(const sb_launch *launch, int64_t first_line, int64_t end_line) {
    const sb_tensor starts = launch->in[0], places = launch->in[1], weights = launch->in[2];
    const sb_tensor source = launch->in[3], result = launch->out[0];
    int64_t rows = result.shape.size[1], columns = result.shape.size[2];
    bool by_vectors = columns > 1 && source.stride[2] == 1 && result.stride[2] == 1;
    for (int64_t line = first_line, group = line / rows, row = line % rows; line < end_line; line++) {
        const int32_t *start = (const int32_t *)starts.data + row * starts.stride[0];
        entries own = {(const int32_t *)places.data + *start * places.stride[0],
                       (const float *)weights.data + *start * weights.stride[0],
                       (const float *)source.data + group * source.stride[0],
                       start[starts.stride[0]] - *start,
                       places.stride[0],
                       weights.stride[0],
                       source.stride[1]};
        float *out = (float *)result.data + group * result.stride[0] + row * result.stride[1];
        for (int64_t column = 0; by_vectors && column < columns; column += SB_LANES) {
            int64_t lanes = sb_min(SB_LANES, columns - column);
            sb_store_first(out + column, chain_of_lanes(own, column, lanes), lanes);
        }
        for (int64_t column = 0; !by_vectors && column < columns; column++)
            out[column * result.stride[2]] = chain(own, column * source.stride[2]);
        if (++row == rows) {
            row = 0;
            group++;
        }
    }
}

const sb_inner_sparse SB_OF_VARIANT(sb_inner_sparse) = {multiply};
