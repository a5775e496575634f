// Trains a run again from its nearest checkpoint up to one step, holding every step to the record, and puts that step's
// ops on trial.
#pragma once

#include "engine/replay/trial.h"
#include "engine/train/train.h"

typedef struct {
    int64_t step;
    const char *place; // the ops to try, as --dump names them; NULL for all
    const char *stem;  // that of the files which sb_save_trial is to write; NULL keeps only the figures
    int threads;       // for the contenders on the CPU
    // The mode, the pinned run, and the callbacks. The rest is set here.
    sb_train_options training;
} sb_replay_options;

typedef struct {
    sb_arena arena;
    const sb_run *run;
    int64_t step, first_step; // the latter is where the training began
    bool has_shards;
    sb_contenders contenders; // closed
    sb_trial *trials;         // in the step's order
    int64_t trial_count, trial_capacity;
    int64_t ops_on_record; // a trial whose sequence is below this has the fingerprints of the record
    const char *failure;   // if the step made a NaN or an infinity, as it did in the run, what the training says of it
} sb_replay;

// Fails unless every step that it takes is as recorded. On failure too, the replay must be released.
sb_status sb_replay_step(sb_run *run, sb_config *config, const sb_backend *backend, const sb_replay_options *options,
                         sb_replay *replay) SB_MUST_USE;
void sb_replay_release(sb_replay *replay);
