// A loop for each formula, the step of a reduction, random draws, and transposition.
#include "base/integers.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/cpu/inner/inner.h"
#include "engine/math/functions.h"

enum { FLOATS_AHEAD = 1024 };

typedef void formula(const sb_floats *in, const sb_floats *constant, sb_floats *out);

// What the compiler knows of a kernel.
typedef struct {
    formula *compute;
    int inputs, outputs;
    bool accumulates;
} recipe;

SB_TEMPLATE void apply_vector(recipe how, const sb_tile *tile, float *const *rows, int64_t column, int64_t count,
                              const sb_floats *constant) {
    sb_floats in[SB_MAX_INPUTS] = {0}, out[SB_MAX_OUTPUTS];
    SB_UNROLL
    for (int i = 0; i < how.inputs; i++)
        in[i] = tile->repeated >> i & 1 ? sb_splat(*rows[i]) : sb_load_first(rows[i] + column, count);
    how.compute(in, constant, out);
    SB_UNROLL
    for (int i = 0; i < how.outputs; i++) {
        float *to = rows[how.inputs + i] + column;
        if (how.accumulates)
            out[i] = tile->combine == SB_SUM ? sb_load_first(to, count) + out[i]
                                             : sb_larger(sb_load_first(to, count), out[i]);
        sb_store_first(to, out[i], count);
    }
}

SB_TEMPLATE void apply_rows(recipe how, const sb_tile *tile) {
    sb_floats constant[SB_MAX_CONSTANTS];
    SB_UNROLL
    for (int i = 0; i < SB_MAX_CONSTANTS; i++)
        constant[i] = sb_splat(tile->constant[i]);
    int64_t whole = tile->columns / SB_LANES * SB_LANES;
    // The hardware stops fetching ahead at each page, and does not follow short rows that lie apart.
    int streams = how.inputs + (how.accumulates ? 0 : how.outputs);
    int64_t ahead[SB_MAX_OPERANDS], rows_ahead = sb_divide_up(FLOATS_AHEAD, tile->columns);
    SB_UNROLL
    for (int i = 0; i < streams; i++)
        ahead[i] = tile->rows == 1 ? FLOATS_AHEAD : rows_ahead * tile->row_stride[i];
    for (int64_t row = 0; row < tile->rows; row++) {
        float *rows[SB_MAX_OPERANDS];
        SB_UNROLL
        for (int i = 0; i < how.inputs + how.outputs; i++)
            rows[i] = tile->data[i] +
                      (i < streams ? row : (tile->first_lane + row) & (SB_REDUCE_LANES - 1)) * tile->row_stride[i];
        for (int64_t column = 0; column < whole; column += SB_LANES) {
            SB_UNROLL
            for (int i = 0; i < streams; i++)
                if (SB_LANES > 1 && column % SB_LINE_FLOATS == 0 && !(tile->repeated >> i & 1))
                    __builtin_prefetch(rows[i] + column + ahead[i], 0, 2);
            apply_vector(how, tile, rows, column, SB_LANES, constant);
        }
        if (whole < tile->columns)
            apply_vector(how, tile, rows, whole, tile->columns - whole, constant);
    }
}

// The usual case gets a loop of its own, with no tests in it.
SB_TEMPLATE void apply_tile(recipe how, const sb_tile *tile) {
    sb_tile local = *tile; // which the stores cannot be thought to change
    if (SB_LANES > 1 && local.repeated == 0 && local.combine == SB_SUM) {
        local.repeated = 0;
        local.combine = SB_SUM;
        apply_rows(how, &local);
    } else {
        apply_rows(how, &local);
    }
}

#define X(name, inputs, outputs)                                                                                       \
    static void apply_##name(const sb_tile *tile) {                                                                    \
        apply_tile((recipe){sb_formula_##name, inputs, outputs, false}, tile);                                         \
    }
SB_FORMULAS(X)
#undef X

#define X(name, inputs, outputs)                                                                                       \
    static void accumulate_##name(const sb_tile *tile) {                                                               \
        apply_tile((recipe){sb_formula_##name, inputs, outputs, true}, tile);                                          \
    }
SB_LAYER_FORMULAS(X)
#undef X

SB_TEMPLATE void combine_vector(bool sums, float *into, const float *terms, int64_t count, int64_t rounds,
                                int64_t stride) {
    sb_floats value = sb_load_first(into, count);
    for (int64_t round = 0; round < rounds; round++) {
        sb_floats term = sb_load_first(terms + round * stride, count);
        value = sums ? value + term : sb_larger(value, term);
    }
    sb_store_first(into, value, count);
}

SB_TEMPLATE void combine_run(bool sums, float *into, const float *terms, int64_t count, int64_t rounds,
                             int64_t stride) {
    int64_t whole = count / SB_LANES * SB_LANES;
    for (int64_t i = 0; i < whole; i += SB_LANES)
        combine_vector(sums, into + i, terms + i, SB_LANES, rounds, stride);
    if (whole < count)
        combine_vector(sums, into + whole, terms + whole, count - whole, rounds, stride);
}

static void combine(sb_combine how, float *into, const float *terms, int64_t count, int64_t rounds, int64_t stride) {
    if (how != SB_SUM)
        combine_run(false, into, terms, count, rounds, stride);
    else if (rounds == 1)
        combine_run(true, into, terms, count, 1, 0);
    else
        combine_run(true, into, terms, count, rounds, stride);
}

static void draw(const sb_draws *draws, int64_t first, int64_t count, float *out) {
    enum { BLOCKS = 64, WORDS = 4 * BLOCKS };
    const sb_draws local = *draws;
    for (uint64_t index = local.first_index + (uint64_t)first; count > 0;) {
        float units[WORDS];
        for (uint64_t block = 0; block < BLOCKS; block++) { // a fixed count, which compilers vectorize
            sb_philox_block bits = sb_stream_block(local.stream, local.time, index / 4 + block);
            for (int word = 0; word < 4; word++)
                units[4 * block + (uint64_t)word] = sb_unit_from_word(bits.word[word]);
        }
        int64_t skipped = (int64_t)(index % 4), taken = sb_min(count, WORDS - skipped);
        memcpy(out, units + skipped, (size_t)taken * sizeof(float));
        out += taken;
        count -= taken;
        index += (uint64_t)taken;
    }
}

static void transpose(float *to, int64_t to_stride, const float *from, int64_t from_stride, int64_t rows,
                      int64_t columns) {
    if (rows < SB_TRANSPOSE || columns < SB_TRANSPOSE) {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++)
                memcpy(to + i * to_stride + j, from + j * from_stride + i, sizeof *to);
        return;
    }
    // The last square each way overlaps the one before.
    for (int64_t column = 0; column < columns; column += SB_TRANSPOSE) {
        for (int64_t row = 0, j = sb_min(column, columns - SB_TRANSPOSE); row < rows; row += SB_TRANSPOSE) {
            int64_t i = sb_min(row, rows - SB_TRANSPOSE);
            const float *runs[SB_TRANSPOSE];
            SB_UNROLL
            for (int run = 0; run < SB_TRANSPOSE; run++)
                runs[run] = from + (j + run) * from_stride + i;
            sb_transpose(runs, to + i * to_stride + j, to_stride);
        }
    }
}

const sb_inner_elementwise SB_OF_VARIANT(sb_inner_elementwise) = {
#define X(name, inputs, outputs) apply_##name,
    .apply = {SB_FORMULAS(X)},
#undef X
#define X(name, inputs, outputs) accumulate_##name,
    .accumulate = {SB_LAYER_FORMULAS(X)},
#undef X
    .combine = combine,
    .draw = draw,
    .transpose = transpose,
};
