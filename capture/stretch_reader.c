#include "capture/stretch_reader.h"

#include "capture/snapshot.h"

typedef struct {
    sb_run *run;
    int64_t capacity;
    sb_stretch *current; // rows come by stretch
} reading;

static sb_status take_stretch(void *context, sqlite3_stmt *row) {
    reading *self = context;
    sb_run *run = self->run;
    int64_t first = sqlite3_column_int64(row, 0);
    int state = sb_word_index(sb_column_text(row, 3), sb_run_state_names);
    sb_stretch *before = run->stretch_count > 0 ? &run->stretches[run->stretch_count - 1] : NULL;
    if (state < 0 || first > run->steps || (before ? first <= before->first_step : first != 0))
        return SB_FAIL_DAMAGED(&run->snapshot->database, "the stretch from step %lld is not as it was written",
                               (long long)first);
    if (before)
        before->steps = first - before->first_step;
    if (!sb_arena_reserve(&run->arena, &run->stretches, &self->capacity, run->stretch_count + 1, sizeof(sb_stretch)))
        return SB_NO_MEMORY;
    run->stretches[run->stretch_count++] =
        (sb_stretch){first, run->steps - first, sb_arena_copy(&run->arena, sb_column_text(row, 1)),
                     sb_arena_copy(&run->arena, sb_column_text(row, 2)), state};
    return SB_OK;
}

// To the stretch that the row's first column names.
static sb_status advance(reading *self, sqlite3_stmt *row) {
    const sb_run *run = self->run;
    int64_t first = sqlite3_column_int64(row, 0);
    while (self->current->first_step < first && self->current < run->stretches + run->stretch_count - 1)
        self->current++;
    if (self->current->first_step != first)
        return SB_FAIL_DAMAGED(&run->snapshot->database, "no stretch begins at step %lld", (long long)first);
    return SB_OK;
}

static sb_status take_entry(void *context, sqlite3_stmt *row) {
    reading *self = context;
    SB_TRY(advance(self, row));
    sb_entries_add(&self->run->arena, &self->current->environment,
                   (sb_entry){sb_column_text(row, 1), sb_column_text(row, 2), sb_column_text(row, 3), NULL});
    return SB_OK;
}

static sb_status count_kernel(void *context, sqlite3_stmt *row) {
    reading *self = context;
    SB_TRY(advance(self, row));
    self->current->kernel_count++;
    return SB_OK;
}

static const char *value_in(const sb_stretch *stretch, const char *key) {
    const sb_entry *entry = sb_entries_find(&stretch->environment, key);
    return entry ? entry->value : "absent";
}

// So that whoever compares whole runs never takes one stretch's machine for that of all.
static sb_status add_history(sb_run *run, const sb_entry *entry) {
    sb_text history = {0};
    const char *last = value_in(run->stretches, entry->key);
    sb_text_format(&history, "%s", last);
    for (const sb_stretch *stretch = run->stretches + 1; stretch < run->stretches + run->stretch_count; stretch++) {
        const char *value = value_in(stretch, entry->key);
        if (!sb_equal(value, last))
            sb_text_format(&history, ", then %s from step %lld", value, (long long)stretch->first_step);
        last = value;
    }
    sb_entries_add(&run->arena, &run->header.environment,
                   (sb_entry){entry->key, sb_text_string(&history), entry->role});
    sb_status status = sb_text_status(&history);
    sb_text_release(&history);
    return status;
}

static sb_status merge_environments(sb_run *run) {
    if (run->stretch_count == 1) {
        run->header.environment = run->stretches->environment;
        return SB_OK;
    }
    for (const sb_stretch *stretch = run->stretches; stretch < run->stretches + run->stretch_count; stretch++)
        for (int64_t i = 0; i < stretch->environment.count; i++)
            if (!sb_entries_find(&run->header.environment, stretch->environment.items[i].key))
                SB_TRY(add_history(run, &stretch->environment.items[i]));
    return SB_OK;
}

sb_status sb_run_read_stretches(sb_run *run) {
    sb_database *database = &run->snapshot->database;
    SB_TRY(sb_database_query(database, "SELECT first_step, started, ended, status FROM stretches ORDER BY first_step",
                             NULL, take_stretch, &(reading){run}));
    if (run->stretch_count == 0)
        return SB_FAIL_DAMAGED(database, "%s", "the table 'stretches' is empty");
    SB_TRY(sb_database_query(database, "SELECT stretch, key, value, role FROM environment ORDER BY stretch, rowid",
                             NULL, take_entry, &(reading){run, .current = run->stretches}));
    SB_TRY(sb_database_query(database, "SELECT stretch FROM kernels ORDER BY stretch", NULL, count_kernel,
                             &(reading){run, .current = run->stretches}));
    for (int64_t i = 0, first = 0; run->kernels && i < run->stretch_count; first += run->stretches[i++].kernel_count)
        run->stretches[i].kernels = run->kernels + first;
    SB_TRY(merge_environments(run));
    return sb_arena_status(&run->arena);
}

const sb_stretch *sb_run_stretch_at(const sb_run *run, int64_t step) {
    const sb_stretch *stretch = run->stretches + run->stretch_count - 1;
    while (stretch > run->stretches && stretch->first_step > step)
        stretch--;
    return stretch;
}

sb_run sb_run_during(const sb_run *run, const sb_stretch *stretch) {
    sb_run view = *run;
    view.header.environment = stretch->environment;
    view.kernels = stretch->kernels;
    view.kernel_count = stretch->kernel_count;
    return view;
}
