// Unpacks a step's ops, checking every length on the way.
#include "base/numbers.h"
#include "base/text.h"
#include "capture/format.h"
#include "capture/reader.h"
#include "capture/snapshot.h"

enum { FREE_BYTES = 64 << 20, BYTES_FOR_AN_OUTPUT = 4 << 10, TEXT_OVERHEAD = 96 };

typedef struct {
    const char **texts;
    int64_t count;
} text_list;

// One row of `traces` on its way into a trace.
typedef struct {
    sb_database *database;
    sb_arena *arena;
    sb_trace *trace;
    int64_t step;
    sb_op_record stretch; // the fields that its ops share
    text_list arguments, shapes, *list;
    const uint8_t *hashes, *sketches;
    int64_t seq, slot;
    int64_t bytes; // unpacked so far
} unpacking;

static sb_status damaged(const unpacking *self) {
    return SB_FAIL_DAMAGED(self->database, "the ops of step %lld do not fit together", (long long)self->step);
}

static const char *keep(unpacking *self, sqlite3_stmt *row, int column) {
    const char *text = sb_column_text(row, column);
    self->bytes += (int64_t)strlen(text) + TEXT_OVERHEAD;
    return sb_arena_copy(self->arena, text);
}

// Rows share their ops and texts, so a small file could otherwise unpack to any size. Each output has a hash of its
// own.
static sb_status check_size(const unpacking *self) {
    if (self->bytes > FREE_BYTES + BYTES_FOR_AN_OUTPUT * self->trace->output_count)
        return SB_FAIL(SB_INVALID,
                       "the ops of step %lld in %s unpack to more than the limit of %d MiB and %d KiB an output",
                       (long long)self->step, self->database->name, FREE_BYTES >> 20, BYTES_FOR_AN_OUTPUT >> 10);
    return sb_arena_status(self->arena);
}

static sb_status take_text(void *context, sqlite3_stmt *row) {
    unpacking *self = context;
    self->list->texts[self->list->count] = keep(self, row, 0);
    return check_size(self);
}

static sb_status take_list(void *context, sqlite3_stmt *row) {
    unpacking *self = context;
    const uint8_t *keys = sqlite3_column_blob(row, 0);
    int64_t count = sqlite3_column_bytes(row, 0) / SB_KEY_BYTES;
    if (sqlite3_column_bytes(row, 0) % SB_KEY_BYTES != 0)
        return damaged(self);
    text_list *list = self->list;
    list->texts = sb_arena_allocate(self->arena, count, sizeof(char *));
    if (!list->texts)
        return SB_NO_MEMORY;
    for (list->count = 0; list->count < count; list->count++) {
        uint64_t id = sb_load_le(keys + list->count * SB_KEY_BYTES, SB_KEY_BYTES);
        SB_TRY(sb_database_query(self->database, "SELECT text FROM texts WHERE id = ?", SB_VALUES(SB_INTEGER(id)),
                                 take_text, self));
        if (!list->texts[list->count])
            return damaged(self);
    }
    return SB_OK;
}

static sb_status read_list(unpacking *self, int64_t id, text_list *list) {
    *list = (text_list){0};
    self->list = list;
    return sb_database_query(self->database, "SELECT keys FROM lists WHERE id = ?", SB_VALUES(SB_INTEGER(id)),
                             take_list, self);
}

static sb_status take_output(void *context, sqlite3_stmt *row) {
    unpacking *self = context;
    if (self->slot >= self->shapes.count)
        return damaged(self);
    sb_output_record output = {.name = keep(self, row, 0), .shape = self->shapes.texts[self->slot]};
    output.fingerprint.hash = sb_unpack_hash(self->hashes + self->slot * SB_HASH_BYTES);
    if (self->sketches)
        sb_unpack_sketch(self->sketches + self->slot * SB_SKETCH_BYTES, &output.fingerprint);
    self->slot++;
    SB_TRY(check_size(self));
    return sb_trace_add_output(self->arena, self->trace, output);
}

static sb_status take_op(void *context, sqlite3_stmt *row) {
    unpacking *self = context;
    int phase = sb_word_index(sb_column_text(row, 0), sb_phase_names);
    if (phase < 0 || self->seq >= self->arguments.count)
        return damaged(self);
    sb_op_record op = self->stretch;
    op.phase = phase;
    op.op = keep(self, row, 1);
    op.place = keep(self, row, 2);
    op.source = keep(self, row, 5);
    op.inputs = keep(self, row, 3);
    op.arguments = self->arguments.texts[self->seq];
    SB_TRY(check_size(self));
    SB_TRY(sb_trace_add_op(self->arena, self->trace, op));
    return sb_database_query(self->database, "SELECT name FROM outputs WHERE program = ? AND seq = ? ORDER BY output",
                             SB_VALUES(SB_INTEGER(sqlite3_column_int64(row, 4)), SB_INTEGER(self->seq++)), take_output,
                             self);
}

static sb_status take_stretch(void *context, sqlite3_stmt *row) {
    unpacking *self = context;
    int stage = sqlite3_column_int(row, 0);
    SB_TRY(read_list(self, sqlite3_column_int64(row, 3), &self->arguments));
    SB_TRY(read_list(self, sqlite3_column_int64(row, 4), &self->shapes));
    bool has_sketches = sqlite3_column_type(row, 6) != SQLITE_NULL;
    self->hashes = sqlite3_column_blob(row, 5);
    self->sketches = sqlite3_column_blob(row, 6);
    if (stage < 0 || stage >= SB_STAGE_COUNT || sqlite3_column_bytes(row, 5) != self->shapes.count * SB_HASH_BYTES ||
        (has_sketches && sqlite3_column_bytes(row, 6) != self->shapes.count * SB_SKETCH_BYTES))
        return damaged(self);

    self->stretch = (sb_op_record){.stage = stage, .shard = sqlite3_column_int(row, 1), .sketched = self->sketches};
    self->seq = self->slot = 0;
    SB_TRY(sb_database_query(self->database,
                             "SELECT phase, op, place, inputs, program, source FROM ops WHERE program = ? ORDER BY seq",
                             SB_VALUES(SB_INTEGER(sqlite3_column_int64(row, 2))), take_op, self));
    return self->seq == self->arguments.count && self->slot == self->shapes.count ? SB_OK : damaged(self);
}

sb_status sb_run_read_trace(sb_run *run, int64_t step, sb_arena *arena, sb_trace *trace) {
    *trace = (sb_trace){0};
    unpacking self = {.database = &run->snapshot->database, .arena = arena, .trace = trace, .step = step};
    SB_TRY(sb_database_query(self.database,
                             "SELECT stage, shard, program, arguments, shapes, hashes, sketches FROM traces"
                             " WHERE step = ? ORDER BY stage, shard, start",
                             SB_VALUES(SB_INTEGER(step)), take_stretch, &self));
    return sb_arena_status(arena);
}

// Each item counts by its place, and not by when it is added, so the rows can be read as they lie in the file.
static uint64_t weigh(uint64_t item, uint64_t place) {
    return sb_hash_mix(item + place * 0x9E3779B97F4A7C15U);
}

static sb_status summarize_stretch(void *context, sqlite3_stmt *row) {
    const sb_run *run = context;
    int64_t step = sqlite3_column_int64(row, 0), stage = sqlite3_column_int64(row, 1),
            start = sqlite3_column_int64(row, 3);
    if (step < 0 || step > run->steps)
        return SB_OK;
    sb_trace_summary *summary = &run->summaries[step];
    summary->has_ops |= stage != SB_STAGE_SETUP;
    bool has_sketches = sqlite3_column_type(row, 7) != SQLITE_NULL;
    summary->sketched |= stage != SB_STAGE_SETUP && has_sketches;
    summary->shards += stage == SB_STAGE_SHARD && start == 0;
    uint64_t place = weigh(weigh((uint64_t)stage, (uint64_t)sqlite3_column_int64(row, 2) + 1), (uint64_t)start + 1);
    summary->structure += weigh((uint64_t)sqlite3_column_int64(row, 4), place);
    summary->structure += weigh((uint64_t)sqlite3_column_int64(row, 5), place + 1);
    const uint8_t *hashes = sqlite3_column_blob(row, 6);
    int64_t length = sqlite3_column_bytes(row, 6);
    if (length % SB_HASH_BYTES != 0 ||
        (has_sketches && sqlite3_column_int64(row, 7) != length / SB_HASH_BYTES * SB_SKETCH_BYTES))
        return damaged(&(unpacking){.database = &run->snapshot->database, .step = step});
    uint64_t values = summary->values;
    for (int64_t at = 0; at < length; at += SB_HASH_BYTES)
        values += weigh(sb_unpack_hash(hashes + at), place++);
    summary->values = values;
    return SB_OK;
}

static sb_status summarize_all(sb_run *run) {
    run->summaries = sb_arena_allocate(&run->arena, run->steps + 1, sizeof *run->summaries);
    if (!run->summaries)
        return SB_NO_MEMORY;
    sb_status status = sb_database_query(&run->snapshot->database,
                                         "SELECT step, stage, shard, start, program, arguments, hashes,"
                                         " length(sketches) FROM traces",
                                         NULL, summarize_stretch, run);
    run->summaries = status == SB_OK ? run->summaries : NULL;
    return status;
}

sb_status sb_run_summarize_trace(sb_run *run, int64_t step, sb_trace_summary *summary) {
    if (!run->summaries)
        SB_TRY(summarize_all(run));
    *summary = step >= 0 && step <= run->steps ? run->summaries[step] : (sb_trace_summary){0};
    return SB_OK;
}

sb_status sb_run_find_tensor(sb_run *run, int shard, uint64_t hash, int64_t *step) {
    uint8_t packed[SB_HASH_BYTES];
    sb_pack_hash(packed, hash);
    *step = -1;
    return sb_database_integer(&run->snapshot->database,
                               "SELECT step FROM traces WHERE shard = ? AND instr(hashes, ?) ORDER BY step LIMIT 1",
                               SB_VALUES(SB_INTEGER(shard), SB_BLOB(packed, sizeof packed)), step);
}

sb_status sb_run_count_shards(sb_run *run, int *count) {
    if (run->shards == 0)
        SB_TRY(sb_database_integer(&run->snapshot->database, "SELECT count(DISTINCT shard) FROM traces", NULL,
                                   &run->shards));
    *count = (int)run->shards;
    return SB_OK;
}
