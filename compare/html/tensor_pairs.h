// Pairs the tensors of one step of two runs, and measures how far each pair is apart. Private to compare/html/.
//
// Layers are paired as in the verdict. Within a layer, phase and shard, the nth call of some op goes with the nth call
// of that op in the other run. As in the verdict, values come before positions: a tensor that the other run's layer
// writes too is no difference, so an extra op that changes nothing does not make one.
#pragma once

#include "compare/verdict.h"

// From the least to the most telling.
typedef enum { SB_SAME_BITS, SB_SIZE_UNKNOWN, SB_MEASURED, SB_NOT_FINITE_APART } sb_tensor_gap;

typedef struct {
    const sb_op_record *op;
    const char *layer; // as the first run calls it, if it has it
    bool in_run[2];
    sb_tensor_gap gap;
    double size, norm; // if measured: |a - b| / |a|, and |a|
} sb_tensor_pair;

typedef struct {
    sb_tensor_pair *items; // in the first run's order; one that only the second has follows its neighbour there
    int64_t count;
} sb_tensor_pairs;

// They live in `arena`.
sb_status sb_pair_tensors(const sb_verdict *verdict, int64_t step, sb_arena *arena, sb_tensor_pairs *pairs) SB_MUST_USE;
