// Several strided operands of one shape, walked at once by as few loops as their layouts allow.
#pragma once

#include "engine/kernels/launch.h"

// Nested loops, outermost first. Axes of size 1 are dropped, and those contiguous in every operand are merged.
typedef struct {
    int operands, rank;
    int64_t size[SB_MAX_RANK], stride[SB_MAX_RANK][SB_MAX_OPERANDS];
} sb_loops;

extern const int sb_axes_in_order[SB_MAX_RANK];

// Over the given axes of the operands. Loops of size 1 are put in front until there are `least_rank`.
sb_loops sb_loops_over(const sb_tensor *operands, int operand_count, const int *axes, int axis_count, int least_rank);
// Over a map's inputs and outputs, which are put in `operands`. A map may go in any order, so it follows its output.
sb_loops sb_map_loops(const sb_launch *launch, sb_tensor operands[SB_MAX_OPERANDS], int least_rank);
// Moves each pointer to the position with this index among the first `rank` loops.
void sb_loops_seek(const sb_loops *loops, int rank, int64_t index, float **pointers);
