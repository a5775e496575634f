#include "capture/reader.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash_index.h"
#include "base/integers.h"
#include "base/numbers.h"
#include "base/text.h"
#include "capture/snapshot.h"
#include "capture/step_reader.h"
#include "capture/stretch_reader.h"

// The rows of one table on their way into an array.
typedef struct {
    sb_run *run;
    void *items;
    int64_t count, capacity;
    const char *recent[256]; // texts, by their hash
} table;

static const char *keep(sb_run *run, sqlite3_stmt *row, int column) {
    return sb_arena_copy(&run->arena, sb_column_text(row, column));
}

// For a text that comes up in row after row.
static const char *keep_once(table *self, sqlite3_stmt *row, int column) {
    const char *text = sb_column_text(row, column);
    const char **kept = &self->recent[sb_hash_text(0, text, strlen(text)) % SB_COUNT(self->recent)];
    if (!*kept || !sb_equal(*kept, text))
        *kept = sb_arena_copy(&self->run->arena, text);
    return *kept;
}

static sb_status append(table *self, const void *item, size_t size) {
    if (!sb_arena_reserve(&self->run->arena, &self->items, &self->capacity, self->count + 1, size))
        return SB_NO_MEMORY;
    memcpy((char *)self->items + (size_t)self->count++ * size, item, size);
    return SB_OK;
}

static sb_status read_table(sb_run *run, const char *sql, sb_row_visitor *visit, void *items_address, int64_t *count) {
    table rows = {.run = run};
    SB_TRY(sb_database_query(&run->snapshot->database, sql, NULL, visit, &rows));
    memcpy(items_address, &rows.items, sizeof rows.items);
    *count = rows.count;
    return sb_arena_status(&run->arena);
}

static sb_status take_entry(void *context, sqlite3_stmt *row) {
    sb_run *run = ((table *)context)->run;
    sb_entry entry = {keep(run, row, 0), keep(run, row, 1), keep(run, row, 2), keep(run, row, 3)};
    return append(context, &entry, sizeof entry);
}

static sb_status read_entries(sb_run *run, const char *sql, sb_entries *entries) {
    SB_TRY(read_table(run, sql, take_entry, &entries->items, &entries->count));
    entries->capacity = entries->count;
    return SB_OK;
}

static sb_status take_data(void *context, sqlite3_stmt *row) {
    sb_run *run = ((table *)context)->run;
    sb_data_record data = {keep(run, row, 0), keep(run, row, 1), keep(run, row, 2), sqlite3_column_int64(row, 3),
                           keep(run, row, 4), keep(run, row, 5), keep(run, row, 6)};
    data.classes = keep(run, row, 7);
    data.lists_files = sqlite3_column_int(row, 8);
    return append(context, &data, sizeof data);
}

static sb_status take_metric(void *context, sqlite3_stmt *row) {
    sb_run *run = ((table *)context)->run;
    sb_metric_record metric = {sqlite3_column_int64(row, 0), keep_once(context, row, 1),
                               sb_double_from_bits((uint64_t)sqlite3_column_int64(row, 2)), keep_once(context, row, 3),
                               sqlite3_column_double(row, 5)};
    bool agrees = isnan(metric.value) ? sqlite3_column_type(row, 4) == SQLITE_NULL
                                      : sqlite3_column_double(row, 4) == metric.value;
    int64_t end = sb_is_imported(&run->header) ? SB_MOST_LOGGED_STEPS : run->steps;
    if (!agrees || metric.step < 0 || metric.step >= end || !(metric.rounding >= 0))
        return SB_FAIL_DAMAGED(&run->snapshot->database, "the %s of step %lld is not as it was written", metric.name,
                               (long long)metric.step);
    if (sb_is_imported(&run->header))
        run->header.log.steps = metric.step + 1;
    return append(context, &metric, sizeof metric);
}

// A PyTorch run has several in each step, too many for an array that grows by copying.
static sb_status read_metrics(sb_run *run) {
    sb_database *database = &run->snapshot->database;
    table rows = {.run = run};
    int64_t count = 0;
    SB_TRY(sb_database_integer(database, "SELECT count(*) FROM metrics", NULL, &count));
    if (!sb_arena_reserve(&run->arena, &rows.items, &rows.capacity, count, sizeof *run->metrics))
        return SB_NO_MEMORY;
    SB_TRY(sb_database_query(database,
                             "SELECT step, name, bits, subject, value, rounding FROM metrics ORDER BY step, name", NULL,
                             take_metric, &rows));
    run->metrics = rows.items;
    run->metric_count = rows.count;
    return sb_arena_status(&run->arena);
}

static sb_status take_kernel(void *context, sqlite3_stmt *row) {
    sb_run *run = ((table *)context)->run;
    int phase = sb_word_index(sb_column_text(row, 0), sb_phase_names);
    if (phase < 0)
        return SB_FAIL_DAMAGED(&run->snapshot->database, "'%s' is not a phase", sb_column_text(row, 0));
    sb_kernel_record kernel = {.phase = phase,
                               .op = keep(run, row, 1),
                               .place = keep(run, row, 2),
                               .shape = keep(run, row, 3),
                               .primitive = keep(run, row, 4),
                               .kernel = keep(run, row, 5),
                               .settings = keep(run, row, 6),
                               .problem = keep(run, row, 7),
                               .output = keep(run, row, 8),
                               .samples = sqlite3_column_int64(row, 9),
                               .workspace = sqlite3_column_int64(row, 10),
                               .shard = sqlite3_column_int64(row, 11),
                               .step = sqlite3_column_int64(row, 12)};
    return append(context, &kernel, sizeof kernel);
}

static sb_status read_facts(sb_run *run) {
    const sb_database *database = &run->snapshot->database;
    sb_entries facts;
    SB_TRY(read_entries(run, "SELECT key, value, '', '' FROM run", &facts));
    run->header.source = sb_entries_value(&facts, "source");
    run->header.step_rule = sb_entries_value(&facts, "step_rule");
    run->header.mode = sb_entries_value(&facts, "mode");
    run->header.detail = sb_entries_value(&facts, "detail");
    run->header.log = (sb_log_extent){.unit = sb_entries_value(&facts, "log_unit"),
                                      .first_number = sb_equal(sb_entries_value(&facts, "log_first_number"), "1")};
    run->started = sb_entries_value(&facts, "started");
    run->ended = sb_entries_value(&facts, "ended");
    run->config_sha256 = sb_entries_value(&facts, "config_sha256");
    int state = sb_word_index(sb_entries_value(&facts, "status"), sb_run_state_names);
    if (state < 0 || !sb_parse_integer(sb_entries_value(&facts, "numerics"), &run->header.numerics) ||
        !sb_parse_integer(sb_entries_value(&facts, "planned_steps"), &run->header.planned_steps))
        return SB_FAIL_DAMAGED(database, "%s", "the table 'run' lacks the status, the numerics or the planned steps");
    if (!sb_parse_integer(sb_entries_value(&facts, "stop_at"), &run->header.stop_at))
        run->header.stop_at = 0;
    if (!sb_parse_integer(sb_entries_value(&facts, "twins"), &run->twins))
        run->twins = 0;
    run->ending = (sb_run_ending){state, sb_entries_value(&facts, "reason"), sb_entries_value(&facts, "weights_sha256"),
                                  .stopped_early = sb_entries_find(&facts, "stopped_early")};
    if (!sb_parse_integer(sb_entries_value(&facts, "best_steps"), &run->ending.best_steps))
        run->ending.best_steps = 0;
    run->saved_weights_sha256 = sb_entries_value(&facts, "saved_weights_sha256");
    run->has_checkpoints = sb_entries_find(&facts, "has_checkpoints");

    // The chain cannot tell that its own end is gone.
    if (state != SB_RUN_UNFINISHED &&
        !sb_equal(sb_entries_value(&facts, "run_digest"), sb_digest_hex(&run->digest).text))
        return SB_FAIL_DAMAGED(database, "its %lld steps do not give the run digest that it states",
                               (long long)run->steps);
    return SB_OK;
}

static sb_status read_run(sb_run *run) {
    sb_run_header *header = &run->header;
    SB_TRY(sb_snapshot_open(run->snapshot, &run->arena, run->path));
    SB_TRY(sb_run_check_steps(run));
    SB_TRY(read_facts(run));
    SB_TRY(read_entries(run, "SELECT key, value, role, layer FROM config ORDER BY rowid", &header->config));
    SB_TRY(read_entries(run, "SELECT stream, seed, purpose, '' FROM seeds ORDER BY rowid", &header->seeds));
    SB_TRY(read_entries(run, "SELECT text, kind, '', '' FROM remarks ORDER BY kind DESC, text", &header->remarks));
    SB_TRY(read_table(run,
                      "SELECT name, split, path, samples, file_sha256, sha256, unordered, classes,"
                      " EXISTS (SELECT 1 FROM files WHERE files.data = name) FROM data ORDER BY rowid",
                      take_data, &header->data, &header->data_count));
    SB_TRY(read_metrics(run));
    SB_TRY(
        read_table(run,
                   "SELECT phase, op, place, shape, primitive, kernel, settings, problem, output, samples, workspace,"
                   " shard, step FROM kernels ORDER BY stretch, shard",
                   take_kernel, &run->kernels, &run->kernel_count));
    return sb_run_read_stretches(run);
}

sb_status sb_run_open(const char *path, sb_run **run) {
    sb_run *made = sb_allocate(1, sizeof *made);
    if (!made)
        return SB_NO_MEMORY;
    made->path = sb_arena_copy(&made->arena, path);
    made->snapshot = sb_arena_allocate(&made->arena, 1, sizeof(sb_snapshot));
    made->last_loss = NAN;
    sb_status status = made->arena.failed ? SB_NO_MEMORY : read_run(made);
    if (status == SB_OK)
        *run = made;
    else
        sb_run_close(made);
    return status;
}

void sb_run_close(sb_run *run) {
    if (!run)
        return;
    if (run->snapshot)
        sb_snapshot_close(run->snapshot);
    sb_arena_release(&run->arena);
    sb_free(run);
}

const sb_kernel_record *sb_run_find_kernel(const sb_run *run, const char *problem, sb_phase phase, const char *place) {
    const sb_kernel_record *found = NULL;
    for (int64_t i = 0; *problem && i < run->kernel_count; i++) {
        const sb_kernel_record *kernel = &run->kernels[i];
        if (!sb_equal(kernel->problem, problem))
            continue;
        if (kernel->phase == phase && sb_equal(kernel->place, place))
            return kernel;
        found = found ? found : kernel;
    }
    return found;
}

const char *sb_run_logged_loss(const sb_run *run) {
    const char *best = NULL;
    int best_rank = 0;
    for (const sb_metric_record *metric = run->metrics; metric < run->metrics + run->metric_count; metric++) {
        if (sb_equal(metric->name, SB_LOGGED_LOSS))
            return metric->name;
        int rank = !strcasestr(metric->name, "loss") ? 0 : strcasestr(metric->name, "train") ? 2 : 1;
        if (rank > best_rank) {
            best = metric->name;
            best_rank = rank;
        }
    }
    return best;
}

static int64_t first_metric_from(const sb_run *run, int64_t step) {
    int64_t first = 0;
    for (int64_t end = run->metric_count; first < end;) {
        int64_t middle = first + (end - first) / 2;
        if (run->metrics[middle].step < step)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

const sb_metric_record *sb_run_find_metric(const sb_run *run, int64_t step, const char *name) {
    for (int64_t i = first_metric_from(run, step); i < run->metric_count && run->metrics[i].step == step; i++)
        if (sb_equal(run->metrics[i].name, name))
            return &run->metrics[i];
    return NULL;
}

const sb_metric_record *sb_run_find_counterpart(const sb_run *run, int64_t step, const sb_metric_record *other) {
    const sb_metric_record *found = sb_run_find_metric(run, step, other->name);
    if (found && sb_equal(found->subject, other->subject))
        return found;
    bool goes_by_subject = sb_is_pytorch(&run->header) && *other->subject;
    for (int64_t i = first_metric_from(run, step);
         goes_by_subject && i < run->metric_count && run->metrics[i].step == step; i++)
        if (sb_equal(run->metrics[i].subject, other->subject))
            return &run->metrics[i];
    return NULL;
}

static sb_status take_loss(void *context, sqlite3_stmt *row) {
    table *self = context;
    if (self->count < self->capacity)
        ((double *)self->items)[self->count++] = sb_double_from_bits((uint64_t)sqlite3_column_int64(row, 0));
    return SB_OK;
}

sb_status sb_run_read_losses(sb_run *run, sb_arena *arena, double **losses) {
    *losses = sb_arena_allocate(arena, run->steps, sizeof **losses);
    if (!*losses)
        return SB_NO_MEMORY;
    return sb_database_query(&run->snapshot->database, "SELECT loss_bits FROM step_records ORDER BY step", NULL,
                             take_loss, &(table){run, *losses, .capacity = run->steps});
}
