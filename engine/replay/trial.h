// One op of a step, run by every contender from the same bits, with each result measured against float64.
#pragma once

#include "engine/replay/accuracy.h"
#include "engine/replay/contenders.h"
#include "engine/replay/isolated_op.h"
#include "engine/train/op_tensors.h"

// One result, and all who gave its bits.
typedef struct {
    unsigned contenders; // a bit for each
    sb_accuracy accuracy;
    int64_t differing_from_record;
    void *elements;
    const char *file; // once saved
} sb_group;

typedef struct {
    const char *name;
    sb_tensor tensor;                        // the training's own result
    sb_group groups[1 + SB_MOST_CONTENDERS]; // the first is that result, even if no contender gives it again
    int group_count;                         // 0 if the op computes nothing
    double *truth;
} sb_trial_output;

// The elements of inputs, results and truths live in the arena of `tensors`. All else outlives that.
typedef struct {
    sb_phase phase;
    const char *op, *place;
    int shard;        // -1 if the op belongs to the whole batch
    int64_t sequence; // its place in the step's trace
    const char *stem; // of its files
    sb_op_tensors tensors;
    sb_trial_output *outputs;
    int output_count;
    const char *kernels[SB_MOST_CONTENDERS]; // what each vendor chose for the contractions; NULL if it did not run
    const char *file, *truth_file, *result_files[SB_MOST_CONTENDERS]; // those that were saved
} sb_trial;

// For a trial whose tensors have been copied. Fills in its outputs and kernels.
sb_status sb_hold_trial(sb_arena *arena, sb_trial *trial, const sb_isolated_op *op, sb_contenders *contenders)
    SB_MUST_USE;

// Saves the op's dump, the truth, and every result that differs from the record. `replace` is for files of those names.
sb_status sb_save_trial(sb_arena *arena, sb_trial *trial, const sb_contenders *contenders, bool replace) SB_MUST_USE;

// The group that a contender is in; NULL if it did not run the op.
const sb_group *sb_group_of(const sb_trial_output *output, int contender);
// Whether no other group has a smaller norm-wise error.
bool sb_is_nearest(const sb_trial_output *output, const sb_group *group);
