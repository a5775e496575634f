// A map that can be applied to any range of its elements, which are counted in the order of its first output's memory.
#pragma once

#include "engine/kernels/cpu/tiles.h"

typedef struct {
    const sb_cpu *cpu;
    const sb_launch *launch; // borrowed
    float *data[SB_MAX_OPERANDS];
    sb_loops loops; // the last two are a tile's rows and columns
} sb_mapping;

void sb_start_mapping(sb_mapping *mapping, const sb_cpu *cpu, const sb_launch *launch);
void sb_map_range(const sb_mapping *mapping, int64_t first, int64_t end);
