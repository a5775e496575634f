// Reads a run file. Opening checks the file and recomputes the chain from the steps, so `digest` is never taken on
// trust. The run owns everything that its fields point to.
#pragma once

#include "capture/record.h"

// The steps that one start of the program took, and what it took them on. Only an engine run can have several.
typedef struct {
    int64_t first_step, steps;
    const char *started, *ended; // "" if it was killed
    sb_run_state state;
    sb_entries environment;
    sb_kernel_record *kernels;
    int64_t kernel_count;
} sb_stretch;

typedef struct {
    const char *path;
    sb_run_header header; // an entry of the environment that changed between stretches reads "2, then 1 from step 40"
    sb_run_ending ending;
    const char *started, *ended, *config_sha256;
    const char *saved_weights_sha256; // of the file that it last saved or set out to, in any stretch; or ""
    bool has_checkpoints;             // it has written one
    int64_t steps;                    // recorded, from 0 with no gap
    sb_digest digest;                 // the chain at the last of them
    double last_loss;
    uint64_t *weights;         // their hash after each step
    int64_t twins;             // that its band was measured with; 0 if it has none
    sb_metric_record *metrics; // by step, then name
    sb_kernel_record *kernels; // by stretch
    sb_stretch *stretches;     // at least one
    int64_t metric_count, kernel_count, stretch_count;

    sb_arena arena;
    struct sb_snapshot *snapshot;
    // Found when first asked for.
    int64_t shards;
    struct sb_trace_summary *summaries; // by step
} sb_run;

sb_status sb_run_open(const char *path, sb_run **run) SB_MUST_USE;
// Opens runs that are to be compared, on as many cores. On failure too, each of `runs` is NULL or must be closed.
sb_status sb_run_open_all(const char *const *paths, int count, sb_run **runs) SB_MUST_USE;
void sb_run_close(sb_run *run);

// Whether the file is what a run leaves that was killed before its header was whole.
bool sb_run_is_blank(const char *path);

// The stretch that took the step, or the last one. An evaluation is made by that of the step after it.
const sb_stretch *sb_run_stretch_at(const sb_run *run, int64_t step);
// The run with the environment and the kernels of that stretch alone. It borrows everything, and is not closed.
sb_run sb_run_during(const sb_run *run, const sb_stretch *stretch);

// The kernel that the run chose for a problem: in that phase and place, or else in any. NULL if it never met it.
const sb_kernel_record *sb_run_find_kernel(const sb_run *run, const char *problem, sb_phase phase, const char *place);

// The steps on record; of an imported run, as many as its logs reach.
static inline int64_t sb_run_length(const sb_run *run) {
    return sb_is_imported(&run->header) ? run->header.log.steps : run->steps;
}

// Of an imported run: the metric that best stands for its training loss, since not every log has a total; or NULL.
const char *sb_run_logged_loss(const sb_run *run);

const sb_metric_record *sb_run_find_metric(const sb_run *run, int64_t step, const char *name); // NULL if absent

// The metric of that step which measures the same as another run's; NULL if none does. Those of a PyTorch evaluation go
// by their subject alone, since they are named after lines that an edit may move.
const sb_metric_record *sb_run_find_counterpart(const sb_run *run, int64_t step, const sb_metric_record *other);

// What these return lives in `arena`. Steps, samples and results are quickest to read one after the other.
sb_status sb_run_read_step(sb_run *run, int64_t step, sb_arena *arena, sb_step_record *record) SB_MUST_USE;
sb_status sb_run_read_chain(sb_run *run, int64_t steps, sb_digest *chain) SB_MUST_USE;   // whole, of the first steps
sb_status sb_run_read_losses(sb_run *run, sb_arena *arena, double **losses) SB_MUST_USE; // of every step
sb_status sb_run_read_trace(sb_run *run, int64_t step, sb_arena *arena, sb_trace *trace) SB_MUST_USE;
// Of one of the header's data records: a file for each of its samples, or NULL if it lists none.
sb_status sb_run_read_files(const sb_run *run, const sb_data_record *data, sb_arena *arena,
                            const sb_sample_file **files) SB_MUST_USE;

// Of a PyTorch run. Step `run->steps` holds what followed the last update. A `shard` of -1 means all, in order.
sb_status sb_run_read_samples(sb_run *run, int64_t step, int shard, sb_arena *arena, sb_sample_list *samples)
    SB_MUST_USE;
sb_status sb_run_read_results(sb_run *run, int64_t step, sb_arena *arena, sb_results *results) SB_MUST_USE;
// The last step up to `latest` whose settings hold this text, or -1.
sb_status sb_run_find_setting(sb_run *run, const char *text, int64_t latest, int64_t *step) SB_MUST_USE;
// Sets found[i] if any step trained on a sample with hashes[i].
sb_status sb_run_find_samples(sb_run *run, const uint64_t *hashes, int64_t count, bool *found) SB_MUST_USE;
sb_status sb_run_count_shards(sb_run *run, int *count) SB_MUST_USE; // whose ops are on record
// The first step in which the shard has a tensor with this hash, or -1.
sb_status sb_run_find_tensor(sb_run *run, int shard, uint64_t hash, int64_t *step) SB_MUST_USE;

// Enough to tell whether two traces are worth reading.
typedef struct sb_trace_summary {
    bool has_ops;       // beyond the set-up, which is always kept
    bool sketched;      // those ops have sketches
    int shards;         // how many of them ran
    uint64_t structure; // a hash of the op lists and arguments
    uint64_t values;    // and of the outputs
} sb_trace_summary;

// The first call goes through all the traces.
sb_status sb_run_summarize_trace(sb_run *run, int64_t step, sb_trace_summary *summary) SB_MUST_USE;
