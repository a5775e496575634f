// Finds the op at which two runs part. Private to compare/pytorch/.
//
// It goes by values, so the op lists need not match. A value is foreign if the other run has none with its hash in that
// step. An op is live if it makes a foreign value that reaches the goal through foreign values. Each run's first live
// op is matched with the other run's, and where their inputs differ already, the search follows those inputs back, into
// earlier steps if need be. Generator states are left to streams.h.
#pragma once

#include "compare/pytorch/flow.h"

// The value to explain in each run; without them, whatever the run digest covers.
typedef struct {
    bool has_values;
    uint64_t hash[2];
} sb_goal;

typedef struct {
    sb_flow flow[2];
    const sb_flow_op *node[2];     // both NULL if there is no root on record; one NULL if only one run has the op
    const sb_flow_value *value[2]; // the first output that differs; either may be NULL
    bool is_match;                 // the same op, on the same tensors
} sb_parting;

static inline const sb_flow_op *sb_parting_node(const sb_parting *at) {
    return at->node[0] ? at->node[0] : at->node[1];
}

// Of all ranks' roots, the earliest. It lives in the pair's arena.
sb_status sb_find_parting(const sb_pair *pair, int64_t step, sb_goal goal, sb_parting *at) SB_MUST_USE;

// A program can steer anything by a number that it has read from a tensor. If both runs read one that differs before
// they part, moves `at` back to where that difference begins.
sb_status sb_follow_export(const sb_pair *pair, sb_parting *at, bool *followed) SB_MUST_USE;

// The first op that both runs have with other outputs, whether or not that reaches anything; or NULL.
sb_status sb_find_dead_end(const sb_pair *pair, int64_t step, sb_arena *arena, const sb_flow_op **node) SB_MUST_USE;
