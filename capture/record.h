// What a run file holds, in memory. The writer takes these and the reader gives them back; docs/run-file.md describes
// the tables. A record owns none of what it points to.
#pragma once

#include "base/entries.h"
#include "base/sha256.h"
#include "base/text.h"
#include "capture/fingerprint.h"

// Roles of config entries: which part of a step the setting can reach. A verdict cites only those that reach its op.
#define SB_ROLE_SEED "seed"
#define SB_ROLE_SAMPLES "samples"       // which samples make up a batch
#define SB_ROLE_BATCH "batch"           // how many
#define SB_ROLE_REMAINDER "remainder"   // what becomes of those left at an epoch's end
#define SB_ROLE_INPUTS "inputs"         // their values
#define SB_ROLE_MODEL "model"           // an argument of a layer
#define SB_ROLE_NAME "name"             // a layer's, which selects its random stream
#define SB_ROLE_CONNECTION "connection" // the name of a layer that another reads
#define SB_ROLE_WEIGHTS "weights"       // which to start from; the engine's is a digest, which no config has
#define SB_ROLE_FROZEN "frozen"         // picks weights that do not learn
#define SB_ROLE_SHARDS "shards"
#define SB_ROLE_OPTIMIZER "optimizer"
#define SB_ROLE_RATE "rate" // the learning rate, before the schedule
#define SB_ROLE_SCHEDULE "schedule"
#define SB_ROLE_STOPPING "stopping"   // when the run ends, and which weights it keeps
#define SB_ROLE_IDLE "idle"           // none, given the other settings: a warm-up factor with no warm-up
#define SB_ROLE_PLACEMENT "placement" // none, in exact mode
// Only in imported runs.
#define SB_ROLE_PROGRAM "program" // which model or optimizer
#define SB_ROLE_PRECISION "precision"
#define SB_ROLE_DEVICE "device"
#define SB_ROLE_WORKERS "workers"
#define SB_ROLE_LENGTH "length" // of the run, which may stretch the schedule
#define SB_ROLE_MOSAIC "mosaic" // when Ultralytics ends that augmentation
#define SB_ROLE_EVALUATION "evaluation"
#define SB_ROLE_LIBRARY "library" // a version, of what does not choose kernels
#define SB_ROLE_OTHER "other"     // not known
// Roles of environment entries.
#define SB_ROLE_KERNELS "kernels" // steers vendors' kernels; as "kernels cuDNN", only those whose names start so
#define SB_ROLE_MACHINE "machine" // should reach no bit

typedef enum {
    SB_PHASE_SETUP,
    SB_PHASE_DATA,
    SB_PHASE_FORWARD,
    SB_PHASE_BACKWARD,
    SB_PHASE_REDUCE,
    SB_PHASE_OPTIMIZER,
    SB_PHASE_EVALUATION,
    SB_PHASE_COUNT,
} sb_phase;
extern const char *const sb_phase_names[SB_PHASE_COUNT + 1];

typedef enum { SB_RUN_UNFINISHED, SB_RUN_COMPLETE, SB_RUN_INTERRUPTED, SB_RUN_FAILED, SB_RUN_STATE_COUNT } sb_run_state;
extern const char *const sb_run_state_names[SB_RUN_STATE_COUNT + 1];

// The hashes that every step keeps, whatever the level of detail.
typedef enum {
    SB_PART_SAMPLES, // the sample ids, in order
    SB_PART_INPUTS,
    SB_PART_BUFFERS,
    SB_PART_GRADIENTS,
    SB_PART_WEIGHTS,
    SB_PART_OPTIMIZER,
    // A PyTorch run's; otherwise 0.
    SB_PART_OUTPUTS,   // what the model returned, where a step is a call and no update
    SB_PART_GENERATOR, // the state of torch's
    SB_PART_COUNT,
    SB_PART_NONE = SB_PART_COUNT,
} sb_part;

// Marks a setting that had no effect in this step, as a clipping bound that was not reached: "~clip_norm=5".
#define SB_IDLE_MARK "~"

typedef struct {
    int64_t step, epoch;
    double loss, lr;
    const char *settings; // the optimizer's others, as "key=value key=value"
    int64_t sample_count;
    const int32_t *samples; // NULL if only their hash is kept
    uint64_t hash[SB_PART_COUNT];
    sb_digest chain; // the run digest, if the run ended here; a reader gives only its first 8 bytes, and zeros
} sb_step_record;

// Replaces *chain, which is zero before the first step, by the chain that includes this step.
void sb_chain_extend(sb_digest *chain, const sb_step_record *step);
// The bits of a loss or metric, with every NaN the same.
uint64_t sb_canonical_bits(double value);

// A step's ops come in this order: set-up (step 0 only), the batch, each shard, the update.
typedef enum { SB_STAGE_SETUP, SB_STAGE_BATCH, SB_STAGE_SHARD, SB_STAGE_UPDATE, SB_STAGE_COUNT } sb_stage;

typedef struct {
    const char *name;
    const char *shape; // with the dtype: "float32[64,10]"
    sb_fingerprint fingerprint;
} sb_output_record;

typedef struct {
    sb_stage stage;
    int shard;
    sb_phase phase;
    const char *op;
    const char *place;     // the layer or parameter
    const char *arguments; // "key=value key=value"
    const char *inputs;    // names, separated by spaces; each means the latest earlier output of that name
    bool sketched;
    const char *source; // "train.py:27"; the engine leaves it NULL, and the reader gives ""
    int64_t first_output, output_count;
} sb_op_record;

// The ops of one step. A zeroed trace is empty; its arrays live in the arena that was used to add to it.
typedef struct {
    sb_op_record *ops;
    sb_output_record *outputs;
    int64_t op_count, op_capacity, output_count, output_capacity;
} sb_trace;

sb_status sb_trace_add_op(sb_arena *arena, sb_trace *trace, sb_op_record op) SB_MUST_USE;
sb_status sb_trace_add_output(sb_arena *arena, sb_trace *trace, sb_output_record output) SB_MUST_USE; // to the last op

typedef struct {
    int64_t step; // taken after this step's update
    const char *name;
    double value;
    const char *subject; // a digest of what was evaluated; metrics are compared only where it is equal
    double rounding;     // of a logged value: how far printing may have moved it. Otherwise 0.
} sb_metric_record;

int sb_metric_order(const sb_metric_record *a, const sb_metric_record *b); // by step, then name
// Whether no one number could have been printed as both.
bool sb_logged_values_differ(const sb_metric_record *a, const sb_metric_record *b);

// What a PyTorch step trained on, in one shard.
typedef struct {
    const char *names; // one a line; "" if the samples are known only by content
    const uint64_t *hashes;
    int64_t count;
} sb_sample_list;

// An outcome of a PyTorch run that the run digest leaves out, since a run need not have it: an evaluation, a number
// read from one, a copy of the weights. Results are compared where step and subject are equal.
typedef struct {
    uint64_t subject, value;
} sb_result;

typedef struct {
    sb_result *items;
    int64_t count, capacity;
} sb_results;

// Kinds of remarks.
#define SB_REMARK_WARNING "warning"   // the run may not repeat
#define SB_REMARK_COVERAGE "coverage" // something was not seen, or not left alone
#define SB_REMARK_ORIGIN "origin"     // a file that was imported

typedef struct {
    const char *path; // under the data's folder; "" keeps the name off the record
    uint64_t content; // by sb_sample_file_content
    uint64_t labels;  // a hash of its class or its boxes
} sb_sample_file;

// Of the file's SHA-256, the first 16 digits that sha256sum prints.
uint64_t sb_sample_file_content(const sb_digest *digest);

typedef struct {
    const char *name;  // "train images"
    const char *split; // "train" or "test"
    const char *path;  // "" for generated data
    int64_t samples;
    const char *file_sha256; // as stored; "" for generated data
    const char *sha256;      // after decompression
    const char *unordered;   // a digest of the split's samples that does not depend on their order
    // NULL, or one for each sample, by the numbers that steps have. The reader sets the flag instead.
    const sb_sample_file *files;
    bool lists_files;
    const char *classes; // their names, one a line, in the order of the labels; may be NULL, and the reader gives ""
} sb_data_record;

// The first of a record's classes that are left, which it then moves past.
const char *sb_take_class(sb_arena *arena, const char **classes);

// Words among a kernel's settings that a verdict acts on.
#define SB_TF32_SETTING "math=tf32"
#define SB_FP32_SETTING "math=fp32"
#define SB_RACY_NOTE "nondeterministic"
// How the name of a kernel begins that follows the numerics of exact mode.
#define SB_EXACT_KERNEL "exact "

// The primitive of a sum over ranks that a library made, and the key of their number in the environment.
#define SB_ALL_REDUCE "all_reduce"
#define SB_RANKS_KEY "ranks"

static inline bool sb_names_exact_kernel(const char *name) {
    return sb_starts_with(name, SB_EXACT_KERNEL);
}

// A kernel's settings may be NULL.
static inline bool sb_says_tf32(const char *settings) {
    return settings && strstr(settings, SB_TF32_SETTING);
}

static inline bool sb_says_racy(const char *settings) {
    return settings && strstr(settings, SB_RACY_NOTE);
}

typedef struct {
    sb_phase phase;
    const char *op, *place, *shape, *primitive, *kernel;
    // The rest are for products and convolutions, and otherwise "" or 0.
    const char *settings; // "key=value key=value"
    const char *problem;  // what the choice was made for
    const char *output;   // the name of the tensor that it writes
    int64_t samples;      // in the shard
    int64_t workspace;    // bytes
    int64_t shard;        // 0 for rank 0's choice, which stands for every shard that has no record of its own
    int64_t step;         // the first that ran it, or that the evaluation followed
} sb_kernel_record;

#define SB_SOURCE_PYTORCH "pytorch"
#define SB_SOURCE_LOGS "logs"

// A run that was imported from logs has no step records, ops or digest. Every value that was logged is a metric, at
// the steps that have one, and its subject says in words how it was made: "median of 20 iterations". Names are the
// log's own, but the total loss and the learning rate are called as below, where a log has one of each.
#define SB_LOGGED_LOSS "loss"
#define SB_LOGGED_RATE "lr"
#define SB_MOST_LOGGED_STEPS 1000000000000
#define SB_SUBJECT_PLAIN "value of one iteration"
#define SB_SUBJECT_EPOCH "mean of the epoch"
#define SB_SUBJECT_RATE "learning rate"
#define SB_SUBJECT_EVALUATION "evaluation"
#define SB_MOSAIC_OFF_AT "mosaic_off_at_step" // in the config: "90" or "never"
#define SB_RESUMED_AT "resumed_at_step"       // in the environment: "5000, 10000"
#define SB_UNEVALUATED "!!python/"            // begins a setting that only Python could work out

typedef struct {
    const char *unit;     // what a step is: "iteration" or "epoch"; "" if no values were logged
    int64_t first_number; // what the logs call step 0
    int64_t steps;        // the last step with a value, plus 1
} sb_log_extent;

// The engine knows all this before its first step. A PyTorch run adds to the lists as it goes.
typedef struct {
    const char *source; // what wrote the file: "engine", SB_SOURCE_PYTORCH or SB_SOURCE_LOGS
    const char *step_rule;
    const char *mode; // of an imported run, its framework
    int64_t numerics;
    const char *detail;
    int64_t planned_steps; // by the config; 0 if not known
    int64_t stop_at;       // by --steps, or 0
    sb_entries config, environment;
    sb_entries seeds;   // stream name, seed, and as the role what the stream is used for
    sb_entries remarks; // a sentence, and its kind
    const sb_data_record *data;
    int64_t data_count;
    sb_log_extent log; // of an imported run
} sb_run_header;

const sb_data_record *sb_find_data(const sb_run_header *header, const char *name); // NULL if absent

static inline bool sb_is_imported(const sb_run_header *header) {
    return sb_equal(header->source, SB_SOURCE_LOGS);
}

static inline bool sb_is_pytorch(const sb_run_header *header) {
    return sb_equal(header->source, SB_SOURCE_PYTORCH);
}

// The modes of a PyTorch run. The engine's exact mode has the same name.
#define SB_MODE_NAME_NATIVE "native"
#define SB_MODE_NAME_EXACT "exact"
#define SB_MODE_NAME_EXACT_WARN "exact=warn"

// Whether nothing of the machine can reach its bits. A PyTorch program may also compute outside torch.
static inline bool sb_is_wholly_exact(const sb_run_header *header) {
    return !sb_is_pytorch(header) && sb_equal(header->mode, SB_MODE_NAME_EXACT);
}

typedef struct {
    sb_run_state state;
    const char *reason;         // why it failed, or ""
    const char *weights_sha256; // of the final weights' values, or ""
    bool stopped_early;         // its patience ran out, and so it is complete
    int64_t best_steps;         // if above 0, the final weights are those after this many steps
} sb_run_ending;
