// Turns a difference between two PyTorch runs into a finding. Private to compare/pytorch/.
#pragma once

#include "compare/pytorch/root.h"

// For what the run digest covers, which first differs in this step.
sb_status sb_explain_training(const sb_pair *pair, int64_t step, sb_finding *finding) SB_MUST_USE;
// For two values of a result that this step holds, or with no values, for the weights after the last step.
sb_status sb_explain_result(const sb_pair *pair, int64_t step, sb_goal goal, sb_finding *finding) SB_MUST_USE;

// coarse.c: for when the ops are not on record, or do not show why.
sb_status sb_explain_by_step(const sb_pair *pair, int64_t step, sb_finding *finding) SB_MUST_USE;
// later.c: adds the causes that lie behind `root`, and that rounding cannot hide.
sb_status sb_look_behind(const sb_pair *pair, const sb_finding *root) SB_MUST_USE;
// drift.c: what the forward ops of two runs keep doing differently, and since when.
sb_status sb_find_drift(const sb_pair *pair, const sb_finding *root, sb_finding *finding) SB_MUST_USE;
