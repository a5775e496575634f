// Decides what to recompute, by going through a program on paper with only so many bytes. Whenever they run out, a
// temporary is dropped; whenever an op needs a dropped one, its recipe is repeated, after those of what that needs.
#pragma once

#include "engine/graph/dataflow.h"

typedef struct {
    const sb_recipe *recipe;
    int64_t before_op;
} sb_repeat;

// A zeroed one is empty, and it may be filled in again. Release `repeats` with sb_free.
typedef struct {
    bool is_feasible;
    sb_repeat *repeats; // in the order in which they run
    int64_t count, capacity;
    double work;
} sb_rehearsal;

// `budget` bounds the bytes that are alive at once. It is not feasible if the repeats would be more work than the
// program itself.
sb_status sb_rehearse(const sb_dataflow *flow, int64_t budget, sb_rehearsal *rehearsal) SB_MUST_USE;
