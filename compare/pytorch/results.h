// Compares what two runs evaluated. Private to compare/.
#pragma once

#include "compare/pytorch/root.h"

typedef struct {
    int64_t step; // the first that holds a conflict, or -1
    sb_goal goal; // its two values
    int64_t compared, unmatched[2];
    int64_t first_unmatched[2]; // a step, if there are any
} sb_result_tally;

// A subject may have several values, as when a model and its average see the same batch. The runs conflict if each has
// a value for it that the other lacks.
sb_status sb_tally_results(const sb_pair *pair, int64_t step, sb_arena *arena, sb_result_tally *tally) SB_MUST_USE;
sb_status sb_tally_lists(const sb_results lists[2], int64_t step, sb_arena *arena, sb_result_tally *tally) SB_MUST_USE;
