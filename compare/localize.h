// Finds, within one step, the op at which two runs part. Private to compare/.
//
// It goes by values, not by position, so the two op lists need not match. An output is foreign if the other run has no
// tensor with its hash anywhere in the step; an op that changes nothing thus makes nothing foreign. A foreign output is
// live if it reaches the end of the step through foreign outputs. The root is the first op with a live output.
#pragma once

#include "capture/record.h"

typedef struct {
    const sb_op_record *op[2];         // both NULL if there is no root; one NULL if that run has no op in this place
    const sb_output_record *output[2]; // the first that differs; either may be NULL
    bool same_inputs;
} sb_root;

static inline const sb_op_record *sb_root_op(const sb_root *root) {
    return root->op[0] ? root->op[0] : root->op[1];
}

// `places` has each op's place under a name that the runs share. With `even_dead`, any foreign output counts.
sb_status sb_localize(sb_arena *arena, const sb_trace trace[2], const char **const places[2], bool even_dead,
                      sb_root *root) SB_MUST_USE;

// Whether the op's first output is the very bits of its first input, as after dropout with p = 0.
bool sb_changes_nothing(const sb_trace *trace, const sb_op_record *op);
