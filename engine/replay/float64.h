// The truth that kernels are measured against: any launch, carried out in float64. The formulas are the kernels' own
// source, so an op that is written from primitives needs nothing here. Constants are the float32 that kernels get.
#pragma once

#include "engine/kernels/launch.h"

// A block of memory and its twin, which has a double for each element, integers too.
typedef struct {
    const float *narrow; // only its address is used
    double *wide;
} sb_twin_memory;

// Where the twin has a tensor that points into the narrow block.
static inline double *sb_twin_of(sb_twin_memory memory, const sb_tensor *tensor) {
    return memory.wide + ((const float *)tensor->data - memory.narrow);
}

// Reads and writes the twins of the launch's tensors.
void sb_launch_in_float64(sb_twin_memory memory, const sb_launch *launch);
