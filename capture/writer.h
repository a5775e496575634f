// Writes a run file. Steps are committed about once a second, each whole or not at all, so the file is valid after
// kill -9. The writer keeps nothing that it is handed.
#pragma once

#include "capture/record.h"

typedef struct sb_writer sb_writer;

// Is shown what decides a verdict as it is written. A failure of its own fails the writing.
typedef struct sb_onlooker sb_onlooker;
struct sb_onlooker {
    sb_status (*see_step)(sb_onlooker *self, const sb_step_record *step);
    sb_status (*see_metric)(sb_onlooker *self, const sb_metric_record *metric);
    sb_status (*see_results)(sb_onlooker *self, int64_t step, const sb_results *results);
    bool has_seen_enough; // the run should end, in good order, as soon as it can
};

typedef struct {
    bool replace;          // overwrite a file of that name
    bool small;            // few records will come: save space, not time
    bool by_copy;          // write locally and publish whole copies, as is done unasked on a mount that needs it
    sb_onlooker *onlooker; // may be NULL
} sb_writer_options;

// Fails if another run is writing the file just now. Creating and resuming find that too, but only when they are
// called.
sb_status sb_check_no_writer(const char *path) SB_MUST_USE;

sb_status sb_writer_create(const char *path, sb_writer_options options, const sb_run_header *header, sb_writer **writer)
    SB_MUST_USE;

// Where a run is taken up again.
typedef struct {
    int64_t steps_on_record; // when the caller read the file, which is refused if that has changed
    int64_t first_step;
    sb_digest chain; // of the steps before it
} sb_restart;

// Begins a new stretch in the file of an engine run, with the header's environment; the rest of the header replaces the
// file's. The steps from the first on are dropped, and the evaluations from that of the step before.
sb_status sb_writer_resume(const char *path, sb_writer_options options, const sb_run_header *header,
                           const sb_restart *restart, sb_writer **writer) SB_MUST_USE;

// Steps come in order, with their chain filled in. The trace may be empty.
sb_status sb_writer_add_step(sb_writer *writer, const sb_step_record *step, const sb_trace *trace) SB_MUST_USE;
sb_status sb_writer_add_metric(sb_writer *writer, const sb_metric_record *metric) SB_MUST_USE;
sb_status sb_writer_add_kernel(sb_writer *writer, const sb_kernel_record *kernel) SB_MUST_USE; // repeats are dropped
// For a PyTorch run, whose ranks report each in its own time. These may come before their step, and those that follow
// the last update belong to a step that never comes. `start` is the number of ops that the shard has in it so far.
sb_status sb_writer_add_ops(sb_writer *writer, int64_t step, int64_t start, const sb_trace *trace) SB_MUST_USE;
sb_status sb_writer_add_samples(sb_writer *writer, int64_t step, int shard, const sb_sample_list *samples) SB_MUST_USE;
sb_status sb_writer_add_results(sb_writer *writer, int64_t step, int shard, const sb_results *results) SB_MUST_USE;

typedef enum {
    SB_LIST_RUN,
    SB_LIST_CONFIG,
    SB_LIST_ENVIRONMENT,
    SB_LIST_SEEDS,
    SB_LIST_REMARKS,
    SB_LIST_COUNT
} sb_list;
// Adds to a list of the header, replacing any entry with that key. An entry of the environment is the first stretch's.
sb_status sb_writer_set_entry(sb_writer *writer, sb_list list, const sb_entry *entry) SB_MUST_USE;

// Fails if another run has taken the name of the file, as it can where there are no locks.
sb_status sb_writer_check_name(const sb_writer *writer) SB_MUST_USE;
bool sb_writer_has_failed(const sb_writer *writer);
bool sb_writer_has_enough(const sb_writer *writer); // its onlooker has

// Commits now, as is wise before something slow.
sb_status sb_writer_flush(sb_writer *writer) SB_MUST_USE;

// Fails unless all that was written would outlast a kill. If a reader or a mount is to blame, writing can go on.
sb_status sb_writer_sync(sb_writer *writer, bool patient) SB_MUST_USE;

// Refused after any failure to write, so that a file with a hole never says that it is complete. Nothing may follow.
sb_status sb_writer_finish(sb_writer *writer, const sb_run_ending *ending) SB_MUST_USE;
// Where the finished file lies if it could not be published under its name; or NULL.
const char *sb_writer_kept_path(const sb_writer *writer);
// Without sb_writer_finish, the file stays "unfinished".
void sb_writer_destroy(sb_writer *writer);
