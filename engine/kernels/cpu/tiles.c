#include "engine/kernels/cpu/tiles.h"

#include <stdalign.h>
#include <string.h>

sb_loops sb_loops_over(const sb_tensor *operands, int operand_count, const int *axes, int axis_count, int least_rank) {
    sb_loops loops = {.operands = operand_count};
    for (const int *axis = axes; axis < axes + axis_count; axis++) {
        int64_t size = operands[0].shape.size[*axis];
        if (size == 1)
            continue;
        bool merges = loops.rank > 0;
        for (int i = 0; merges && i < operand_count; i++)
            merges = loops.stride[loops.rank - 1][i] == size * operands[i].stride[*axis];
        int to = merges ? loops.rank - 1 : loops.rank++;
        loops.size[to] = merges ? loops.size[to] * size : size;
        for (int i = 0; i < operand_count; i++)
            loops.stride[to][i] = operands[i].stride[*axis];
    }
    for (; loops.rank < least_rank; loops.rank++) {
        memmove(loops.size + 1, loops.size, (size_t)loops.rank * sizeof loops.size[0]);
        memmove(loops.stride + 1, loops.stride, (size_t)loops.rank * sizeof loops.stride[0]);
        loops.size[0] = 1;
    }
    return loops;
}

void sb_loops_seek(const sb_loops *loops, int rank, int64_t index, float **pointers) {
    for (int axis = rank - 1; axis >= 0 && index > 0; axis--) {
        int64_t at = axis == 0 ? index : index % loops->size[axis];
        index = axis == 0 ? 0 : index / loops->size[axis];
        for (int i = 0; i < loops->operands; i++)
            pointers[i] += at * loops->stride[axis][i];
    }
}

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
