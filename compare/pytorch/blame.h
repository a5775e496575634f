// The causes that PyTorch runs can show. Each function looks for evidence of one kind, and if there is some, fills in
// the finding's cause, reason, evidence and advice. One that finds none leaves the cause unknown, and cites nothing.
// Private to compare/pytorch/.
#pragma once

#include "compare/pytorch/root.h"

static inline bool sb_is_explained(const sb_finding *finding) {
    return finding->cause != SB_CAUSE_UNKNOWN;
}

// streams.c
// Generator states that the ops read, and that differ.
sb_status sb_blame_streams(const sb_pair *pair, const sb_parting *at, sb_finding *finding) SB_MUST_USE;
// Those of NumPy and `random` that both runs draw from anywhere in the step.
sb_status sb_blame_outside_draws(const sb_pair *pair, const sb_parting *at, sb_finding *finding) SB_MUST_USE;
// Generators that are unseeded or seeded differently, by the lists of seeds alone: the loaders' workers', or the
// others.
bool sb_blame_seed_list(const sb_pair *pair, bool of_workers, sb_finding *finding);
bool sb_workers_draw(const sb_pair *pair);

// steering.c
// Restates the finding if a draw is behind it, or moves `at` back if a tensor is.
sb_status sb_look_for_steering(const sb_pair *pair, sb_parting *at, sb_finding *finding, bool *moved) SB_MUST_USE;

// data.c
// For a root at a loader, or at a tensor that comes in from outside. `step` is the one that trained on it.
sb_status sb_blame_data(const sb_pair *pair, const sb_parting *at, int64_t step, sb_finding *finding) SB_MUST_USE;
// How the samples of a step relate.
typedef struct {
    sb_sample_list list[2];
    int64_t differing, first_differing; // by position
    bool same_names, other_names;       // neither, if they have none
    bool are_elsewhere;                 // in each run, those that differ are mostly found somewhere in the other
} sb_sample_gap;
sb_status sb_compare_samples(const sb_pair *pair, int64_t step, int shard, sb_sample_gap *gap) SB_MUST_USE;
bool sb_blame_order(const sb_pair *pair, const sb_sample_gap *gap, sb_finding *finding);
bool sb_blame_sample_values(const sb_pair *pair, const sb_sample_gap *gap, sb_finding *finding);
bool sb_blame_sample_count(const sb_pair *pair, int64_t a, int64_t b, sb_finding *finding);

// settings.c: what a step's record shows.
bool sb_blame_ranks(const sb_pair *pair, sb_finding *finding);
bool sb_blame_mode(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding);
bool sb_blame_number_format(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding);
bool sb_blame_optimizer_kind(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding);
bool sb_blame_optimizer_settings(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding);

// resume.c: restates a finding if a run lost the state in question across a checkpoint.
sb_status sb_blame_resume(const sb_pair *pair, sb_finding *finding) SB_MUST_USE;

// entries.c
bool sb_blame_memory(const sb_pair *pair, const sb_parting *at, sb_finding *finding);
// For a root that decides a parameter's first value, and for any other.
sb_status sb_blame_start(const sb_pair *pair, const sb_parting *at, sb_finding *finding) SB_MUST_USE;
sb_status sb_blame_entry(const sb_pair *pair, const sb_parting *at, int64_t step, sb_finding *finding) SB_MUST_USE;

// program.c. `record` is NULL after the last step.
bool sb_blame_op_arguments(const sb_pair *pair, const sb_flow_op *a, const sb_flow_op *b, sb_finding *finding);
bool sb_blame_other_ops(const sb_pair *pair, const sb_parting *at, const sb_step_record *record, sb_finding *finding);

// exact.c
bool sb_only_one_is_exact(const sb_pair *pair);
// For a root with the same inputs and arguments, if the exact kernels computed it in both runs.
bool sb_blame_exact_op(const sb_pair *pair, const sb_parting *at, sb_finding *finding);
// Restates a finding that comes of only one run being exact, and offers exact mode for one that it would cure.
void sb_weigh_exact_mode(const sb_pair *pair, sb_finding *finding);

// machine.c
bool sb_blame_precision(const sb_pair *pair, const sb_parting *at, sb_finding *finding);
bool sb_blame_rounding(const sb_pair *pair, const sb_parting *at, sb_finding *finding);
// Cites whatever steers these ops' kernels differently, and gives the fix for the first of it; NULL if there is none.
const char *sb_cite_kernel_choice(const sb_pair *pair, const sb_parting *at, sb_finding *finding);
