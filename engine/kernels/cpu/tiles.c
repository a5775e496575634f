#include "engine/kernels/cpu/tiles.h"

#include <stdalign.h>

typedef struct {
    float *data;
    int64_t row_stride, column_stride;
} grid;

static void copy_grid(grid to, grid from, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++) {
        const float *source = from.data + row * from.row_stride;
        float *target = to.data + row * to.row_stride, first = *source;
        if (from.column_stride == 0 && to.column_stride == 1)
            for (int64_t column = 0; column < columns; column++)
                target[column] = first;
        else
            for (int64_t column = 0; column < columns; column++)
                target[column * to.column_stride] = source[column * from.column_stride];
    }
}

void sb_apply_strided(const sb_cpu *cpu, const sb_launch *launch, const sb_tile *tile, const int64_t *column_stride) {
    alignas(SB_ALIGNMENT) float buffers[SB_MAX_OPERANDS][SB_TILE_FLOATS];
    int operands = launch->input_count + launch->output_count;
    sb_tile contiguous = *tile;
    for (int i = 0; i < operands; i++) {
        if (column_stride[i] == 1 || tile->columns == 1)
            continue;
        contiguous.data[i] = buffers[i];
        contiguous.row_stride[i] = tile->columns;
        if (i < launch->input_count)
            copy_grid((grid){buffers[i], tile->columns, 1},
                      (grid){tile->data[i], tile->row_stride[i], column_stride[i]}, tile->rows, tile->columns);
    }
    cpu->inner->elementwise->apply[launch->formula](&contiguous);
    for (int i = launch->input_count; i < operands; i++)
        if (contiguous.data[i] == buffers[i])
            copy_grid((grid){tile->data[i], tile->row_stride[i], column_stride[i]},
                      (grid){buffers[i], tile->columns, 1}, tile->rows, tile->columns);
}
