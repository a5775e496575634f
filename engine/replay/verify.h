// Holds a step that was just taken against its record, and says why it may have come out otherwise.
#pragma once

#include "engine/train/train.h"

// A training that repeats a run.
typedef struct {
    sb_run *run;
    const sb_config *config;
    const sb_backend *backend;
    const sb_dataset *dataset;
} sb_repetition;

// Fails with the step, the first thing in it that differs, and how this training differs from the run. The ops are
// compared if the step's hashes differ, or `ops_on_record` is given. That gets how many were, from the trace's first.
sb_status sb_verify_step(const sb_repetition *repetition, const sb_step_record *step, const sb_trace *trace,
                         int64_t *ops_on_record) SB_MUST_USE;
