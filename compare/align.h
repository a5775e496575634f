// Walks two runs side by side, and notes where each kind of record first differs. Private to compare/.
#pragma once

#include "compare/verdict.h"

// Steps are -1 for never.
typedef struct {
    int64_t first_effect; // inputs, loss, weights or buffers differ: what the run digest covers
    int64_t first_state;  // since when the state has differed without a break by then; it may be before the range
    int64_t first_hidden; // other tensors differ, before first_effect

    // What rounding cannot touch.
    int64_t first_count, first_samples;
    int64_t first_content; // other inputs from the same samples
    int64_t first_lr, first_schedule, first_settings;
    double base_rate[2]; // before the schedule

    const sb_metric_record *metric[2]; // the first pair that differs, or NULL
    int64_t metrics_compared, metrics_apart /* taken at one step, on different data */;
    int64_t untraced_steps;
    sb_growth growth;
} sb_alignment;

// Both runs have all the steps from `first` to `end` - 1. With `root_only`, it stops once the first finding is settled.
sb_status sb_align(sb_run *const run[2], int64_t first, int64_t end, bool root_only, sb_alignment *alignment)
    SB_MUST_USE;

sb_status sb_read_steps(sb_run *const run[2], int64_t step, sb_arena *arena, sb_step_record record[2]) SB_MUST_USE;
bool sb_part_differs(const sb_step_record record[2], sb_part part);
bool sb_loss_differs(const sb_step_record record[2]);
bool sb_digest_differs(const sb_step_record record[2]); // in any part that the run digest covers
void sb_follow_growth(sb_growth *growth, int64_t step, double a, double b);
// Whether the rates differ by more than the rates before the schedule account for.
bool sb_schedule_differs(sb_run *const run[2], const sb_step_record record[2]);
