// Walking several strided operands at once, in tiles that a formula's loop can take. Shared by map and reduce.
#pragma once

#include "engine/kernels/cpu/cpu.h"
#include "engine/kernels/loops.h"

enum { SB_TILE_FLOATS = 2048 };

// Applies the formula of a map or a reduction to a tile of at most SB_TILE_FLOATS columns. An operand whose columns are
// neither contiguous nor all one goes through a buffer, which a reduction's outputs must not need.
void sb_apply_strided(const sb_cpu *cpu, const sb_launch *launch, const sb_tile *tile, const int64_t *column_stride);
