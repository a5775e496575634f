// The register tile of products and convolutions. Each lane of each accumulator is one output's fma chain.
#include "base/integers.h"
#include "base/vector/vector.h"
#include "engine/kernels/cpu/inner/inner.h"

enum { TILE_COLUMNS = SB_TILE_VECTORS * SB_LANES };

// `last` is the number of lanes in use in the last of the `vectors`.
SB_TEMPLATE void multiply_tile(const sb_band *band, int64_t top, int rows, int64_t column, int vectors, int64_t last,
                               bool lanewise) {
    const float *a[SB_TILE_ROWS];
    sb_floats sum[SB_TILE_ROWS][SB_TILE_VECTORS];
    SB_UNROLL
    for (int row = 0; row < rows; row++) {
        const float *c = band->c + band->c_rows[top + row] + column;
        a[row] = band->a + band->a_rows[top + row] + (lanewise ? column : 0);
        SB_UNROLL
        for (int64_t v = 0; v < vectors; v++)
            sum[row][v] =
                band->resumes ? sb_load_first(c + v * SB_LANES, v + 1 < vectors ? SB_LANES : last) : sb_splat(0);
        __builtin_prefetch(c + TILE_COLUMNS, 1);
    }

    const float *b = band->b + column * band->depth;
    const int64_t *offset = band->a_terms, *end = offset + band->depth;
    _Pragma("GCC unroll 2") for (; offset < end; offset++, b += (int64_t)vectors * SB_LANES) {
        sb_floats terms[SB_TILE_VECTORS];
        SB_UNROLL
        for (int64_t v = 0; v < vectors; v++)
            terms[v] = sb_load(b + v * SB_LANES);
        SB_UNROLL
        for (int row = 0; row < rows; row++) {
            const float *from = a[row] + *offset;
            SB_UNROLL
            for (int64_t v = 0; v < vectors; v++) {
                sb_floats factor =
                    lanewise ? sb_load_first(from + v * SB_LANES, v + 1 < vectors ? SB_LANES : last) : sb_splat(*from);
                sum[row][v] = sb_fma(factor, terms[v], sum[row][v]);
            }
        }
    }

    const float *addend = band->addend;
    SB_UNROLL
    for (int row = 0; row < rows; row++) {
        float *c = band->c + band->c_rows[top + row] + column;
        SB_UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            sb_floats value = addend ? sum[row][v] + sb_load(addend + column + v * SB_LANES) : sum[row][v];
            sb_store_first(c + v * SB_LANES, value, v + 1 < vectors ? SB_LANES : last);
        }
    }
}

// Rows of A are too short, and too far apart, for the hardware to learn to fetch them. A little before each tile keeps
// the requests from queueing.
static inline void prefetch_strip(const sb_band *band, int64_t top, int64_t first_term, int64_t terms) {
    for (int64_t k = first_term; k < sb_min(first_term + terms, band->depth); k += SB_LINE_FLOATS) {
        SB_UNROLL
        for (int row = 0; row < SB_TILE_ROWS; row++)
            __builtin_prefetch(band->a + band->a_rows[top + row] + band->a_terms[k], 0, 2);
    }
}

SB_TEMPLATE void multiply_strips(const sb_band *band, bool lanewise) {
    int64_t whole = band->columns / TILE_COLUMNS * TILE_COLUMNS, needed = sb_divide_up(band->columns - whole, SB_LANES);
    int64_t last = band->columns - whole - (needed - 1) * SB_LANES;
    int64_t share = sb_round_up(band->depth * TILE_COLUMNS / band->columns + 1, SB_LINE_FLOATS);
    for (int64_t top = 0; top < band->rows; top += SB_TILE_ROWS) {
        for (int64_t column = 0, term = 0; column < whole; column += TILE_COLUMNS, term += share) {
            if (band->prefetches_a && top + SB_TILE_ROWS < band->rows)
                prefetch_strip(band, top + SB_TILE_ROWS, term, share);
            // Powers of two leave two or four rows over.
            if (lanewise || band->rows - top > 4)
                multiply_tile(band, top, SB_TILE_ROWS, column, SB_TILE_VECTORS, SB_LANES, lanewise);
            else if (band->rows - top > 2)
                multiply_tile(band, top, 4, column, SB_TILE_VECTORS, SB_LANES, false);
            else
                multiply_tile(band, top, 2, column, SB_TILE_VECTORS, SB_LANES, false);
        }
        if (needed == 1)
            multiply_tile(band, top, SB_TILE_ROWS, whole, 1, last, lanewise);
        if (needed == 2)
            multiply_tile(band, top, SB_TILE_ROWS, whole, 2, last, lanewise);
#if SB_TILE_VECTORS == 4
        if (needed == 3)
            multiply_tile(band, top, SB_TILE_ROWS, whole, 3, last, lanewise);
        if (needed == 4)
            multiply_tile(band, top, SB_TILE_ROWS, whole, 4, last, lanewise);
#endif
    }
}

static void multiply(const sb_band *shared) {
    const sb_band band = *shared; // which the stores cannot be thought to change
    if (band.lanewise)
        multiply_strips(&band, true);
    else
        multiply_strips(&band, false);
}

static void pack_one_by_one(const sb_block *block, int64_t row, int64_t rows, int64_t column, int64_t columns,
                            float *to, int64_t width) {
    for (int64_t i = row; i < row + rows; i++) {
        const float *from = block->data + block->row_offsets[i];
        for (int64_t j = 0; j < columns; j++)
            to[i * width + j] = from[block->column_offsets[column + j]];
    }
}

// A panel whose columns are not contiguous. Where its rows are, as in a linear layer's weights, squares are transposed.
static void pack_scattered_panel(const sb_block *block, int64_t column, int64_t columns, float *panel, int64_t width) {
    if (columns < width)
        memset(panel, 0, (size_t)(block->rows * width) * sizeof(float));
    for (int64_t j = 0; j < columns; j += SB_TRANSPOSE) {
        int64_t across = sb_min(SB_TRANSPOSE, columns - j);
        for (int64_t i = 0; i < block->rows; i += SB_TRANSPOSE) {
            int64_t down = sb_min(SB_TRANSPOSE, block->rows - i);
            if (across < SB_TRANSPOSE || down < SB_TRANSPOSE || !sb_is_run(block->row_offsets + i, SB_TRANSPOSE)) {
                pack_one_by_one(block, i, down, column + j, across, panel + j, width);
                continue;
            }
            const float *runs[SB_TRANSPOSE];
            SB_UNROLL
            for (int run = 0; run < SB_TRANSPOSE; run++)
                runs[run] = block->data + block->row_offsets[i] + block->column_offsets[column + j + run];
            sb_transpose(runs, panel + i * width + j, width);
        }
    }
}

static bool has_contiguous_vectors(const sb_block *block) {
    for (int64_t j = 0; j < block->columns; j += SB_LANES)
        if (!sb_is_run(block->column_offsets + j, sb_min(SB_LANES, block->columns - j)))
            return false;
    return true;
}

// A few rows at a time across all panels, so that the source is read in long runs.
static void pack_vectors(const sb_block *block, float *packed) {
    enum { BAND = 8 };
    int64_t rows = block->rows, columns = block->columns;
    for (int64_t band = 0; band < rows; band += BAND) {
        int64_t band_end = sb_min(band + BAND, rows);
        for (int64_t j = 0; j < columns; j += SB_LANES) {
            int64_t panel = j / TILE_COLUMNS * TILE_COLUMNS, count = sb_min(SB_LANES, columns - j);
            int64_t width = sb_min(TILE_COLUMNS, sb_round_up(columns - panel, SB_LANES));
            const float *from = block->data + block->column_offsets[j];
            float *to = packed + panel * rows + (j - panel);
            for (int64_t i = band; i < band_end; i++)
                sb_store(to + i * width, sb_load_first(from + block->row_offsets[i], count));
            for (int64_t i = band + BAND; j % SB_LINE_FLOATS == 0 && i < sb_min(band + 2 * BAND, rows); i++)
                __builtin_prefetch(from + block->row_offsets[i]);
        }
    }
}

static void pack_b(const sb_block *block, float *packed) {
    if (has_contiguous_vectors(block)) {
        pack_vectors(block, packed);
        return;
    }
    for (int64_t column = 0; column < block->columns; column += TILE_COLUMNS) {
        int64_t columns = sb_min(TILE_COLUMNS, block->columns - column);
        pack_scattered_panel(block, column, columns, packed + column * block->rows, sb_round_up(columns, SB_LANES));
    }
}

const sb_inner_product SB_OF_VARIANT(sb_inner_product) = {multiply, pack_b, SB_LANES, TILE_COLUMNS};
