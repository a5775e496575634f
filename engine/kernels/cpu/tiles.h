// Walking several strided operands at once, in tiles that a formula's loop can take. Shared by map and reduce.
#pragma once

#include "engine/kernels/cpu/cpu.h"
#include "engine/kernels/loops.h"

enum { SB_TILE_FLOATS = 2048 };

// Applies the launch's formula to a tile. An operand whose columns are not contiguous goes through a buffer, so the
// tile holds at most SB_TILE_FLOATS.
void sb_apply_strided(const sb_cpu *cpu, const sb_launch *launch, const sb_tile *tile, const int64_t *column_stride);
