#include "engine/kernels/loops.h"

#include <string.h>

const int sb_axes_in_order[] = {0, 1, 2, 3, 4, 5};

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

sb_loops sb_map_loops(const sb_launch *launch, sb_tensor operands[SB_MAX_OPERANDS], int least_rank) {
    memcpy(operands, launch->in, (size_t)launch->input_count * sizeof(sb_tensor));
    memcpy(operands + launch->input_count, launch->out, (size_t)launch->output_count * sizeof(sb_tensor));
    int axes[SB_MAX_RANK];
    sb_memory_order(&launch->out[0], axes);
    return sb_loops_over(operands, launch->input_count + launch->output_count, axes, launch->out[0].shape.rank,
                         least_rank);
}

void sb_loops_seek(const sb_loops *loops, int rank, int64_t index, float **pointers) {
    for (int axis = rank - 1; axis >= 0 && index > 0; axis--) {
        int64_t at = axis == 0 ? index : index % loops->size[axis];
        index = axis == 0 ? 0 : index / loops->size[axis];
        for (int i = 0; i < loops->operands; i++)
            pointers[i] += at * loops->stride[axis][i];
    }
}
