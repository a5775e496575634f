#include "engine/kernels/cpu/tiles.h"

#include <stdalign.h>

#include "base/integers.h"

typedef struct {
    float *data;
    int64_t row_stride, column_stride;
} grid;

static void copy_grid(grid to, grid from, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++)
            to.data[row * to.row_stride + column * to.column_stride] =
                from.data[row * from.row_stride + column * from.column_stride];
}

// `buffered` has a bit for each operand that needs it.
static void apply_through_buffers(sb_tile_kernel *kernel, const sb_launch *launch, const sb_tile *tile,
                                  const int64_t *column_stride, unsigned buffered) {
    alignas(SB_ALIGNMENT) float buffers[SB_MAX_OPERANDS][SB_TILE_FLOATS];
    int inputs = launch->input_count, operands = inputs + launch->output_count;
    for (int64_t row = 0, step = SB_TILE_FLOATS / tile->columns; row < tile->rows; row += step) {
        sb_tile band = *tile;
        band.rows = sb_min(step, tile->rows - row);
        band.first_lane += row;
        grid own[SB_MAX_OPERANDS];
        for (int i = 0; i < (launch->primitive == SB_MAP ? operands : inputs); i++) {
            own[i] = (grid){tile->data[i] + row * tile->row_stride[i], tile->row_stride[i], column_stride[i]};
            band.data[i] = buffered >> i & 1 ? buffers[i] : own[i].data;
            band.row_stride[i] = buffered >> i & 1 ? tile->columns : own[i].row_stride;
            if (i < inputs && buffered >> i & 1)
                copy_grid((grid){buffers[i], tile->columns, 1}, own[i], band.rows, tile->columns);
        }
        kernel(&band);
        for (int i = inputs; i < operands && launch->primitive == SB_MAP; i++)
            if (buffered >> i & 1)
                copy_grid(own[i], (grid){buffers[i], tile->columns, 1}, band.rows, tile->columns);
    }
}

void sb_apply_strided(const sb_cpu *cpu, const sb_launch *launch, const sb_tile *tile, const int64_t *column_stride) {
    const sb_inner_elementwise *inner = cpu->inner->elementwise;
    sb_tile_kernel *kernel = (launch->primitive == SB_MAP ? inner->apply : inner->accumulate)[launch->formula];
    sb_tile marked = *tile;
    unsigned buffered = 0;
    for (int i = 0; i < launch->input_count + launch->output_count && tile->columns > 1; i++) {
        if (column_stride[i] == 0 && i < launch->input_count)
            marked.repeated |= 1U << i;
        else if (column_stride[i] != 1)
            buffered |= 1U << i;
    }
    if (buffered)
        apply_through_buffers(kernel, launch, &marked, column_stride, buffered);
    else
        kernel(&marked);
}
