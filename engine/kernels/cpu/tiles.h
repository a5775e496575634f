// Walking several strided operands at once, in tiles that a formula's loop can take. Shared by map and reduce.
#pragma once

#include "engine/kernels/cpu/cpu.h"

enum { SB_MAX_OPERANDS = SB_MAX_INPUTS + SB_MAX_OUTPUTS, SB_TILE_FLOATS = 2048 };

// Nested loops, outermost first. Axes of size 1 are dropped, and those contiguous in every operand are merged.
typedef struct {
    int operands, rank;
    int64_t size[SB_MAX_RANK], stride[SB_MAX_RANK][SB_MAX_OPERANDS];
} sb_loops;

// Over the given axes of the operands. Loops of size 1 are put in front until there are `least_rank`.
sb_loops sb_loops_over(const sb_tensor *operands, int operand_count, const int *axes, int axis_count, int least_rank);
// Moves each pointer to the position with this index among the first `rank` loops.
void sb_loops_seek(const sb_loops *loops, int rank, int64_t index, float **pointers);

// Applies the launch's formula to a tile. An operand whose columns are not contiguous goes through a buffer, so the
// tile holds at most SB_TILE_FLOATS.
void sb_apply_strided(const sb_cpu *cpu, const sb_launch *launch, const sb_tile *tile, const int64_t *column_stride);
