#include "capture/step_reader.h"

#include "capture/format.h"
#include "capture/snapshot.h"

#define STEP_COLUMNS "step, epoch, loss_bits, lr, sample_count, hashes, chain"

// Decodes STEP_COLUMNS.
static sb_status decode_step(const sb_run *run, sqlite3_stmt *row, sb_step_record *step) {
    *step = (sb_step_record){.step = sqlite3_column_int64(row, 0),
                             .epoch = sqlite3_column_int64(row, 1),
                             .loss = sb_double_from_bits((uint64_t)sqlite3_column_int64(row, 2)),
                             .lr = sqlite3_column_double(row, 3),
                             .settings = "",
                             .sample_count = sqlite3_column_int64(row, 4)};
    const uint8_t *hashes = sqlite3_column_blob(row, 5), *chain = sqlite3_column_blob(row, 6);
    int length = sqlite3_column_bytes(row, 5);
    if ((length != SB_PART_COUNT * SB_HASH_BYTES && length != SB_LEAST_PARTS * SB_HASH_BYTES) ||
        sqlite3_column_bytes(row, 6) != SB_LINK_BYTES || !hashes || !chain)
        return SB_FAIL_DAMAGED(&run->snapshot->database, "the hashes of step %lld have the wrong length",
                               (long long)step->step);
    for (size_t part = 0; part < (size_t)length / SB_HASH_BYTES; part++)
        step->hash[part] = sb_unpack_hash(hashes + part * SB_HASH_BYTES);
    memcpy(step->chain.bytes, chain, SB_LINK_BYTES);
    return SB_OK;
}

typedef struct {
    sb_run *run;
    int64_t capacity; // of its weights
} checking;

static sb_status follow_chain(void *context, sqlite3_stmt *row) {
    checking *self = context;
    sb_run *run = self->run;
    sb_step_record step;
    SB_TRY(decode_step(run, row, &step));
    if (step.step != run->steps)
        return SB_FAIL_DAMAGED(&run->snapshot->database, "step %lld is missing", (long long)run->steps);
    sb_chain_extend(&run->digest, &step);
    if (memcmp(&run->digest, &step.chain, SB_LINK_BYTES) != 0)
        return SB_FAIL_DAMAGED(&run->snapshot->database, "step %lld does not match its digest", (long long)step.step);
    if (!sb_arena_reserve(&run->arena, &run->weights, &self->capacity, run->steps + 1, sizeof *run->weights))
        return SB_NO_MEMORY;
    run->weights[run->steps++] = step.hash[SB_PART_WEIGHTS];
    run->last_loss = step.loss;
    return SB_OK;
}

sb_status sb_run_check_steps(sb_run *run) {
    return sb_database_query(&run->snapshot->database, "SELECT " STEP_COLUMNS " FROM step_records ORDER BY step", NULL,
                             follow_chain, &(checking){run});
}

typedef struct {
    const sb_run *run;
    sb_digest *chain;
} chaining;

static sb_status extend_chain(void *context, sqlite3_stmt *row) {
    const chaining *self = context;
    sb_step_record step;
    SB_TRY(decode_step(self->run, row, &step));
    sb_chain_extend(self->chain, &step);
    return SB_OK;
}

sb_status sb_run_read_chain(sb_run *run, int64_t steps, sb_digest *chain) {
    *chain = (sb_digest){0};
    return sb_database_query(&run->snapshot->database,
                             "SELECT " STEP_COLUMNS " FROM step_records WHERE step < ? ORDER BY step",
                             SB_VALUES(SB_INTEGER(steps)), extend_chain, &(chaining){run, chain});
}

typedef struct {
    sb_run *run;
    sb_arena *arena;
    sb_step_record *record;
} step_reading;

static sb_status take_step(void *context, sqlite3_stmt *row) {
    const step_reading *self = context;
    sb_step_record *step = self->record;
    SB_TRY(decode_step(self->run, row, step));
    step->settings = sb_arena_copy(self->arena, sb_column_text(row, 7));
    if (sqlite3_column_type(row, 8) == SQLITE_NULL)
        return sb_arena_status(self->arena);
    const uint8_t *packed = sqlite3_column_blob(row, 8);
    int length = sqlite3_column_bytes(row, 8);
    if (length % SB_SAMPLE_BYTES != 0 || length / SB_SAMPLE_BYTES != step->sample_count)
        return SB_FAIL_DAMAGED(&self->run->snapshot->database, "the samples of step %lld have the wrong length",
                               (long long)step->step);
    int32_t *samples = sb_arena_allocate(self->arena, step->sample_count, sizeof *samples);
    for (int64_t i = 0; samples && i < step->sample_count; i++)
        samples[i] = (int32_t)sb_load_le(packed + i * SB_SAMPLE_BYTES, SB_SAMPLE_BYTES);
    step->samples = samples;
    return sb_arena_status(self->arena);
}

sb_status sb_run_read_step(sb_run *run, int64_t step, sb_arena *arena, sb_step_record *record) {
    record->step = -1;
    SB_TRY(sb_database_walk(&run->snapshot->database,
                            "SELECT " STEP_COLUMNS ", text, samples FROM step_records"
                            " CROSS JOIN texts ON texts.id = settings WHERE step >= ? ORDER BY step",
                            step, take_step, &(step_reading){run, arena, record}));
    if (step < 0 || record->step != step)
        return SB_FAIL_DAMAGED(&run->snapshot->database, "step %lld cannot be read", (long long)step);
    return SB_OK;
}

sb_status sb_run_find_setting(sb_run *run, const char *text, int64_t latest, int64_t *step) {
    *step = -1;
    return sb_database_integer(
        &run->snapshot->database,
        "SELECT step FROM step_records WHERE step <= ?"
        " AND settings IN (SELECT id FROM texts WHERE instr(text, ?)) ORDER BY step DESC LIMIT 1",
        SB_VALUES(SB_INTEGER(latest), SB_TEXT(text)), step);
}
