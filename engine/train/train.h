// A whole training run: data, model, steps, evaluations, the run file and the final weights.
#pragma once

#include <limits.h>

#include "engine/ranks/ranks.h"
#include "engine/train/choices.h"

typedef struct {
    int64_t step, steps; // the step just taken, and how many there will be
    double loss, lr;
    double seconds_waited;           // for its batch
    const sb_evaluation *evaluation; // set in a second call, if the step was evaluated
    const char *split;               // of that: "test" or "validation"
} sb_progress;

// Returning false ends the run as interrupted.
typedef bool sb_progress_callback(void *context, const sb_progress *progress);

typedef struct {
    sb_mode mode;                  // the backend's, for the record
    const sb_run *pinned;          // a run whose kernels to choose again, or NULL
    const char *run_path;          // NULL to record nothing
    const char *stem;              // the weights go to STEM.safetensors; NULL to save none
    bool replace;                  // files of those names
    bool checkpoints;              // write them beside the run file
    bool resume;                   // go on with the run in that file, if there is one
    sb_run *repeated;              // a run whose nearest checkpoint before the last step to start from, or NULL
    int64_t stop_at;               // if above 0, take no more steps than this; the schedule stays as it is
    int64_t nudge;                 // if above 0, the starting weights are nudged in that way; see nudge.h
    int64_t memory_limit;          // in bytes of the backend's memory, or 0
    sb_ranks *ranks;               // NULL for a single process; only rank 0 writes files, and gets a result
    sb_onlooker *onlooker;         // for the run file's writer; may be NULL
    const sb_inspector *inspector; // may be NULL; a training that has one evaluates nothing
    sb_detail detail;
    const sb_dump *dumps;
    int dump_count;
    sb_progress_callback *on_progress; // may be NULL
    sb_notice_callback *on_notice;     // may be NULL
    void (*on_start)(void *context);   // may be NULL; all is checked and planned, and no file is touched yet
    void *context;
} sb_train_options;

typedef struct {
    sb_run_state state;        // SB_RUN_UNFINISHED if it never began, or its file could not be written
    int64_t first_step, steps; // the first that was taken now, and how many the run has
    bool stopped_early;
    int64_t best_steps; // if above 0, the final weights are those after this many steps
    double loss;
    sb_evaluation evaluation; // of the final weights on the test split, if it is complete
    sb_digest digest;
    char weights_path[PATH_MAX];    // "" if there is no such file
    char detections_path[PATH_MAX]; // the same, for a detector's findings in the test split
} sb_train_result;

// Whether the built graph has ops at the place that an option names.
sb_status sb_check_place(sb_config *config, const char *option, const char *place) SB_MUST_USE;

// Checks all that it can before it touches a file. It builds the config's graph, so a config serves one run.
sb_status sb_train(sb_config *config, const sb_backend *backend, const sb_train_options *options,
                   sb_train_result *result) SB_MUST_USE;
