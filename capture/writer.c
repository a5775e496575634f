#include "capture/writer.h"

#include <stdio.h>

#include "base/integers.h"
#include "base/numbers.h"
#include "base/text.h"
#include "capture/format.h"
#include "capture/header_writer.h"
#include "capture/store.h"
#include "capture/trace_writer.h"

struct sb_writer {
    sb_store store;
    sb_trace_writer traces;
    sb_onlooker *onlooker;
    sb_text packed;
    int64_t steps, stretch; // a stretch goes by its first step
    sb_digest chain;
    sb_status failure; // after which nothing is written
    char failure_text[SB_ERROR_CAPACITY];
};

// In the same transaction as the new header, so a kill leaves the file as it was or as it should be.
static sb_status cut_file(sb_store *store, const char *path, sb_writer_options options, const sb_restart *restart) {
    static const char *const cuts[] = {
        "DELETE FROM step_records WHERE step >= ?",   "DELETE FROM traces WHERE step >= ?",
        "DELETE FROM metrics WHERE step >= ? - 1",    "DELETE FROM stretches WHERE first_step >= ?",
        "DELETE FROM environment WHERE stretch >= ?", "DELETE FROM kernels WHERE stretch >= ?"};
    sb_database *database = &store->database;
    int64_t steps = 0;
    SB_TRY(sb_store_reopen(store, path, options.by_copy));
    SB_TRY(sb_database_integer(database, "SELECT max(step) + 1 FROM step_records", NULL, &steps));
    if (steps != restart->steps_on_record)
        return SB_FAIL(SB_INVALID, "another run has just written %s; try again", path);
    for (int i = 0; i < SB_COUNT(cuts); i++)
        SB_TRY(sb_database_run(database, cuts[i], SB_VALUES(SB_INTEGER(restart->first_step))));
    return sb_database_script(database,
                              "DELETE FROM run WHERE key NOT IN ('started', 'saved_weights_sha256', 'has_checkpoints');"
                              "DELETE FROM config; DELETE FROM seeds; DELETE FROM data; DELETE FROM files;");
}

static sb_status open_writer(const char *path, sb_writer_options options, const sb_run_header *header,
                             const sb_restart *restart, sb_writer **writer) {
    sb_writer *made = sb_allocate(1, sizeof *made);
    if (!made)
        return SB_NO_MEMORY;
    made->onlooker = options.onlooker;
    made->traces.database = &made->store.database;
    if (restart) {
        made->steps = made->stretch = restart->first_step;
        made->chain = restart->chain;
    }
    int page_size = options.small ? 1024 : 4096;
    sb_status status = restart ? cut_file(&made->store, path, options, restart)
                               : sb_store_create(&made->store, path, options.replace, options.by_copy, page_size);
    if (status == SB_OK)
        status = sb_write_header(&made->store.database, header, made->stretch);
    if (status == SB_OK)
        status = sb_store_commit(&made->store, true);
    if (status == SB_OK)
        *writer = made;
    else
        sb_writer_destroy(made);
    return status;
}

sb_status sb_check_no_writer(const char *path) {
    return sb_store_check_unclaimed(path);
}

sb_status sb_writer_create(const char *path, sb_writer_options options, const sb_run_header *header,
                           sb_writer **writer) {
    return open_writer(path, options, header, NULL, writer);
}

sb_status sb_writer_resume(const char *path, sb_writer_options options, const sb_run_header *header,
                           const sb_restart *restart, sb_writer **writer) {
    return open_writer(path, options, header, restart, writer);
}

static sb_status check_usable(const sb_writer *writer) {
    return writer->failure == SB_OK ? SB_OK : SB_FAIL(writer->failure, "%s", writer->failure_text);
}

static sb_status noting_failure(sb_writer *writer, sb_status status) {
    if (status != SB_OK) {
        writer->failure = status;
        snprintf(writer->failure_text, sizeof writer->failure_text, "%s", sb_last_error());
    }
    return status;
}

static sb_status write_step(sb_writer *writer, const sb_step_record *step, const sb_trace *trace) {
    if (step->step != writer->steps)
        return SB_FAIL(SB_INVALID, "step %lld was given where step %lld is due", (long long)step->step,
                       (long long)writer->steps);
    uint8_t hashes[SB_PART_COUNT][SB_HASH_BYTES];
    for (int part = 0; part < SB_PART_COUNT; part++)
        sb_pack_hash(hashes[part], step->hash[part]);
    int parts = step->hash[SB_PART_OUTPUTS] || step->hash[SB_PART_GENERATOR] ? SB_PART_COUNT : SB_LEAST_PARTS;
    sb_text_clear(&writer->packed);
    for (int64_t i = 0; step->samples && i < step->sample_count; i++) {
        uint8_t id[SB_SAMPLE_BYTES];
        sb_store_le(id, (uint32_t)step->samples[i], SB_SAMPLE_BYTES);
        sb_text_append(&writer->packed, id, sizeof id);
    }
    SB_TRY(sb_text_status(&writer->packed));

    int64_t settings;
    SB_TRY(sb_intern_text(&writer->store.database, step->settings, &settings));
    SB_TRY(sb_database_run(&writer->store.database, "INSERT INTO step_records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                           SB_VALUES(SB_INTEGER(step->step), SB_INTEGER(step->epoch), SB_REAL(step->loss),
                                     SB_INTEGER(sb_canonical_bits(step->loss)), SB_REAL(step->lr), SB_INTEGER(settings),
                                     SB_INTEGER(step->sample_count), SB_BLOB(hashes, parts * SB_HASH_BYTES),
                                     SB_BLOB(step->chain.bytes, SB_LINK_BYTES),
                                     SB_BLOB(step->samples ? writer->packed.bytes : NULL, writer->packed.length))));
    SB_TRY(sb_trace_write(&writer->traces, step->step, 0, trace));
    writer->steps++;
    writer->chain = step->chain;
    return sb_store_commit(&writer->store, false);
}

sb_status sb_writer_add_step(sb_writer *writer, const sb_step_record *step, const sb_trace *trace) {
    SB_TRY(check_usable(writer));
    SB_TRY(noting_failure(writer, write_step(writer, step, trace)));
    return writer->onlooker ? writer->onlooker->see_step(writer->onlooker, step) : SB_OK;
}

sb_status sb_writer_add_metric(sb_writer *writer, const sb_metric_record *metric) {
    SB_TRY(check_usable(writer));
    const sb_bound *values =
        SB_VALUES(SB_INTEGER(metric->step), SB_TEXT(metric->name), SB_REAL(metric->value),
                  SB_INTEGER(sb_canonical_bits(metric->value)), SB_TEXT(metric->subject), SB_REAL(metric->rounding));
    SB_TRY(noting_failure(
        writer, sb_database_run(&writer->store.database, "INSERT INTO metrics VALUES (?, ?, ?, ?, ?, ?)", values)));
    return writer->onlooker ? writer->onlooker->see_metric(writer->onlooker, metric) : SB_OK;
}

sb_status sb_writer_add_kernel(sb_writer *writer, const sb_kernel_record *kernel) {
    SB_TRY(check_usable(writer));
    const sb_bound *values = SB_VALUES(
        SB_INTEGER(writer->stretch), SB_TEXT(sb_phase_names[kernel->phase]), SB_TEXT(kernel->op),
        SB_TEXT(kernel->place), SB_TEXT(kernel->shape), SB_TEXT(kernel->primitive), SB_TEXT(kernel->kernel),
        SB_TEXT(kernel->settings), SB_TEXT(kernel->problem), SB_TEXT(kernel->output), SB_INTEGER(kernel->samples),
        SB_INTEGER(kernel->workspace), SB_INTEGER(kernel->shard), SB_INTEGER(kernel->step));
    const char *sql =
        "INSERT OR IGNORE INTO kernels (stretch, phase, op, place, shape, primitive, kernel, settings, problem,"
        " output, samples, workspace, shard, step) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    return noting_failure(writer, sb_database_run(&writer->store.database, sql, values));
}

sb_status sb_writer_add_ops(sb_writer *writer, int64_t step, int64_t start, const sb_trace *trace) {
    SB_TRY(check_usable(writer));
    return noting_failure(writer, sb_trace_write(&writer->traces, step, start, trace));
}

static void pack_hash(sb_text *packed, uint64_t hash) {
    uint8_t bytes[SB_HASH_BYTES];
    sb_pack_hash(bytes, hash);
    sb_text_append(packed, bytes, sizeof bytes);
}

// The packed bytes are the row's last value.
static sb_status insert_packed(sb_writer *writer, const char *sql, int64_t step, int shard, const char *text) {
    SB_TRY(check_usable(writer));
    SB_TRY(noting_failure(writer, sb_text_status(&writer->packed)));
    const sb_bound *values =
        SB_VALUES(SB_INTEGER(step), SB_INTEGER(shard), SB_BLOB(sb_text_string(&writer->packed), writer->packed.length),
                  text ? SB_TEXT(text) : (sb_bound){0});
    return noting_failure(writer, sb_database_run(&writer->store.database, sql, values));
}

sb_status sb_writer_add_samples(sb_writer *writer, int64_t step, int shard, const sb_sample_list *samples) {
    sb_text_clear(&writer->packed);
    for (int64_t i = 0; i < samples->count; i++)
        pack_hash(&writer->packed, samples->hashes[i]);
    return insert_packed(writer, "INSERT INTO samples (step, shard, hashes, names) VALUES (?, ?, ?, ?)", step, shard,
                         samples->names);
}

sb_status sb_writer_add_results(sb_writer *writer, int64_t step, int shard, const sb_results *results) {
    sb_text_clear(&writer->packed);
    for (int64_t i = 0; i < results->count; i++) {
        pack_hash(&writer->packed, results->items[i].subject);
        pack_hash(&writer->packed, results->items[i].value);
    }
    SB_TRY(insert_packed(writer, "INSERT INTO results VALUES (?, ?, ?)", step, shard, NULL));
    return writer->onlooker ? writer->onlooker->see_results(writer->onlooker, step, results) : SB_OK;
}

static sb_status replace_entry(sb_database *database, sb_list list, const sb_entry *entry) {
    static const char *const statements[SB_LIST_COUNT][2] = {
        [SB_LIST_RUN] = {"DELETE FROM run WHERE key = ?", "INSERT INTO run SELECT ?, ? WHERE ? NOT NULL"},
        [SB_LIST_CONFIG] = {"DELETE FROM config WHERE key = ?", "INSERT INTO config VALUES (?, ?, ?, '')"},
        [SB_LIST_ENVIRONMENT] = {"DELETE FROM environment WHERE key = ?",
                                 "INSERT INTO environment VALUES (?, ?, ?, 0)"},
        [SB_LIST_SEEDS] = {"DELETE FROM seeds WHERE stream = ?", "INSERT INTO seeds VALUES (?, ?, ?)"},
        [SB_LIST_REMARKS] = {"DELETE FROM remarks WHERE text = ?", "INSERT INTO remarks SELECT ?, ? WHERE ? NOT NULL"},
    };
    SB_TRY(sb_database_run(database, statements[list][0], SB_VALUES(SB_TEXT(entry->key))));
    return sb_database_run(database, statements[list][1],
                           SB_VALUES(SB_TEXT(entry->key), SB_TEXT(entry->value), SB_TEXT(entry->role)));
}

sb_status sb_writer_set_entry(sb_writer *writer, sb_list list, const sb_entry *entry) {
    SB_TRY(check_usable(writer));
    return noting_failure(writer, replace_entry(&writer->store.database, list, entry));
}

bool sb_writer_has_failed(const sb_writer *writer) {
    return writer && writer->failure != SB_OK;
}

sb_status sb_writer_check_name(const sb_writer *writer) {
    return writer->store.publisher.path ? sb_publisher_check_name(&writer->store.publisher) : SB_OK;
}

bool sb_writer_has_enough(const sb_writer *writer) {
    return writer && writer->onlooker && writer->onlooker->has_seen_enough;
}

sb_status sb_writer_flush(sb_writer *writer) {
    SB_TRY(check_usable(writer));
    return noting_failure(writer, sb_store_commit(&writer->store, true));
}

sb_status sb_writer_sync(sb_writer *writer, bool patient) {
    SB_TRY(check_usable(writer));
    bool can_go_on;
    sb_status status = sb_store_sync(&writer->store, patient, &can_go_on);
    return can_go_on ? status : noting_failure(writer, status);
}

sb_status sb_writer_finish(sb_writer *writer, const sb_run_ending *ending) {
    SB_TRY(check_usable(writer));
    sb_status status = sb_write_ending(&writer->store.database, ending, writer->stretch, writer->steps, &writer->chain);
    return noting_failure(writer, status == SB_OK ? sb_store_finish(&writer->store) : status);
}

const char *sb_writer_kept_path(const sb_writer *writer) {
    return writer->store.publisher.keeps_local ? writer->store.publisher.local_path : NULL;
}

void sb_writer_destroy(sb_writer *writer) {
    if (!writer)
        return;
    sb_store_close(&writer->store);
    sb_trace_writer_release(&writer->traces);
    sb_text_release(&writer->packed);
    sb_free(writer);
}
