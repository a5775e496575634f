// The comparison of two runs, from their files alone. docs/verdicts.md describes the reasoning.
#pragma once

#include "capture/reader.h"

typedef enum { SB_IDENTICAL, SB_DIVERGED, SB_INCOMPLETE } sb_outcome;
extern const char *const sb_outcome_names[];

typedef enum {
    SB_CAUSE_SEED,
    SB_CAUSE_RNG_STREAM,
    SB_CAUSE_DATA_ORDER,
    SB_CAUSE_DATA_CONTENT,
    SB_CAUSE_WEIGHTS,
    SB_CAUSE_HYPERPARAMETER,
    SB_CAUSE_PROGRAM,
    SB_CAUSE_PRECISION,
    SB_CAUSE_KERNEL,
    SB_CAUSE_RACE,
    SB_CAUSE_UNINITIALIZED,
    SB_CAUSE_RESUME,
    SB_CAUSE_DISTRIBUTION,
    SB_CAUSE_HARDWARE,
    SB_CAUSE_UNKNOWN,
} sb_cause;
extern const char *const sb_cause_names[];

typedef enum { SB_HIGH, SB_MEDIUM, SB_LOW } sb_confidence;
extern const char *const sb_confidence_names[];

// A value in both runs; NULL where one has none.
typedef struct {
    const char *section; // "config", "data", "environment" and so on
    const char *key, *value[2];
    const char *role, *owner; // as in sb_entry
    bool is_evidence;         // of some finding
} sb_difference;

typedef struct {
    sb_difference *items;
    int64_t count, capacity;
} sb_differences;

// A layer as a run's config has it.
typedef struct sb_config_layer {
    const char *name, *path; // "conv2", "model.layers.4.conv"
    const sb_entry *entries;
    int64_t entry_count;
    bool draws;                            // from a stream that is named after it
    const struct sb_config_layer *partner; // in the other run, or NULL
} sb_config_layer;

typedef struct {
    sb_config_layer *items;
    int64_t count;
} sb_layer_list;

typedef struct {
    const char **items;
    int64_t count, capacity;
} sb_lines;

// When an op came in its own run. Only those of one run can be compared: by each field in turn.
typedef struct {
    bool is_known;
    int64_t step;  // in which it ran, which may be before the finding's
    int64_t lane;  // puts the ranks of a PyTorch run in order; otherwise 0
    int64_t index; // in the step
    bool is_ahead; // of that op, as the cut into shards is of the first one in a shard
} sb_op_time;

typedef struct {
    int64_t step;
    sb_phase phase;
    int shard;              // -1 if it does not apply
    const char *op, *where; // NULL if not on record
    sb_op_time time[2];     // of a root's op
    double size;            // an estimate of |a - b| / |a|, or NaN
    const char *observed;   // what the records show at that place
    sb_cause cause;
    const char *reason; // why that is the cause
    sb_differences evidence;
    sb_confidence confidence;
    bool should_repeat; // the op gave two results, and nothing on record allows it that
    bool only_reorders; // a `distribution` whose terms are the same bits, added in another order
    const char *advice;
    const char *capture; // the command that records what was missing, or NULL
    struct {
        int64_t step;
        const char *place, *op; // NULL if not on record
    } site;                     // the op as the second run has it, for saving its tensors
} sb_finding;

// How far the losses drift apart, as |a - b| / |a|.
typedef struct {
    const char *name;         // of a part of the loss; NULL for the whole
    int64_t one_percent_step; // the first at which they are that far apart, or -1
    int64_t last_step;
    double last_gap;
    bool has_loss; // inference has none
} sb_growth;

typedef struct {
    sb_arena arena; // holds everything below but the runs
    sb_run *run[2];
    int64_t offset[2]; // the step that each run begins with; not 0 if it goes on from a checkpoint of the other
    sb_layer_list layers[2];
    sb_outcome outcome;
    int64_t asked_first, asked_end; // the range, as it was given
    bool root_only;
    int64_t first_step, steps_compared, metrics_compared;
    int64_t first_unmatched[2]; // the first step in which a PyTorch run has a result that the other has not, or -1
    bool whole_runs;            // no range was asked for, or it covers both
    bool is_covered;            // both runs have all that was asked for
    sb_finding *findings;       // earliest first
    int64_t finding_count, finding_capacity;
    sb_growth growth, *parts;
    int64_t part_count;
    sb_differences differences;                   // all of them, evidence included
    sb_lines notes;                               // differences between tensors that reached nothing
    sb_lines coverage;                            // what could not be compared
    sb_lines same;                                // what was checked and found equal
    const struct sb_file_changes *training_files; // NULL unless both runs list them, and the data differs
    const struct sb_noise *noise;                 // NULL unless the gap was held against a band
} sb_verdict;

// Compares steps `first` to `end` - 1; for whole runs, 0 and INT64_MAX. On failure too, the verdict must be released.
sb_status sb_compare(sb_run *a, sb_run *b, int64_t first, int64_t end, sb_verdict *verdict) SB_MUST_USE;
// The same outcome and first finding, but sooner: it stops there, and the rest of the verdict is not to be relied on.
sb_status sb_compare_to_root(sb_run *a, sb_run *b, int64_t first, int64_t end, sb_verdict *verdict) SB_MUST_USE;
void sb_verdict_release(sb_verdict *verdict);
