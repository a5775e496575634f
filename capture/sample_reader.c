// Unpacks the samples and results of a PyTorch run.
#include "base/hash_index.h"
#include "capture/format.h"
#include "capture/reader.h"
#include "capture/snapshot.h"

// The blobs of some rows, end to end.
typedef struct {
    sb_database *database;
    sb_arena *arena;
    int64_t group; // how many hashes go together
    int shard;     // or -1 for all
    uint64_t *hashes;
    int64_t count, capacity;
    bool has_names;
    char *names;
    int64_t names_length, names_capacity;
} gathering;

static sb_status gather(void *context, sqlite3_stmt *row) {
    gathering *self = context;
    if (self->shard >= 0 && sqlite3_column_int64(row, 1) != self->shard)
        return SB_OK;
    const uint8_t *packed = sqlite3_column_blob(row, 2);
    int64_t length = sqlite3_column_bytes(row, 2);
    if (length % (self->group * SB_HASH_BYTES) != 0)
        return SB_FAIL_DAMAGED(self->database, "%s", "a list of samples or results has the wrong length");
    if (!sb_arena_reserve(self->arena, &self->hashes, &self->capacity, self->count + length / SB_HASH_BYTES + 1,
                          sizeof *self->hashes))
        return SB_NO_MEMORY;
    for (int64_t at = 0; at < length; at += SB_HASH_BYTES)
        self->hashes[self->count++] = sb_unpack_hash(packed + at);
    if (!self->has_names)
        return SB_OK;
    const char *names = sb_column_text(row, 3);
    int64_t added = (int64_t)strlen(names);
    if (!sb_arena_reserve(self->arena, &self->names, &self->names_capacity, self->names_length + added + 1, 1))
        return SB_NO_MEMORY;
    memcpy(self->names + self->names_length, names, (size_t)added + 1);
    self->names_length += added;
    return SB_OK;
}

sb_status sb_run_read_samples(sb_run *run, int64_t step, int shard, sb_arena *arena, sb_sample_list *samples) {
    gathering all = {&run->snapshot->database, arena, .group = 1, .shard = shard, .has_names = true};
    SB_TRY(sb_database_walk(
        all.database, "SELECT step, shard, hashes, names FROM samples WHERE step >= ? ORDER BY step, shard, rowid",
        step, gather, &all));
    *samples = (sb_sample_list){all.names ? all.names : "", all.hashes, all.count};
    return SB_OK;
}

sb_status sb_run_read_results(sb_run *run, int64_t step, sb_arena *arena, sb_results *results) {
    gathering all = {&run->snapshot->database, arena, .group = 2, .shard = -1};
    SB_TRY(sb_database_walk(all.database,
                            "SELECT step, shard, pairs FROM results WHERE step >= ? ORDER BY step, shard, rowid", step,
                            gather, &all));
    *results = (sb_results){0};
    if (all.count == 0)
        return SB_OK;
    *results = (sb_results){sb_arena_allocate(arena, all.count / 2, sizeof(sb_result)), all.count / 2, all.count / 2};
    if (!results->items)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < results->count; i++)
        results->items[i] = (sb_result){all.hashes[2 * i], all.hashes[2 * i + 1]};
    return SB_OK;
}

typedef struct {
    sb_hash_index wanted;
    bool *found;
} search;

static sb_status tick_off(void *context, sqlite3_stmt *row) {
    const search *self = context;
    const uint8_t *packed = sqlite3_column_blob(row, 0);
    for (int at = 0, length = sqlite3_column_bytes(row, 0); at + SB_HASH_BYTES <= length; at += SB_HASH_BYTES) {
        int64_t index = sb_hash_index_get(&self->wanted, sb_unpack_hash(packed + at));
        if (index >= 0)
            self->found[index] = true;
    }
    return SB_OK;
}

sb_status sb_run_find_samples(sb_run *run, const uint64_t *hashes, int64_t count, bool *found) {
    sb_arena arena = {0};
    search self = {.found = found};
    sb_status status = sb_hash_index_make(&arena, count, &self.wanted);
    for (int64_t i = 0; status == SB_OK && i < count; i++)
        sb_hash_index_put(&self.wanted, hashes[i], i);
    if (status == SB_OK)
        status = sb_database_query(&run->snapshot->database, "SELECT hashes FROM samples", NULL, tick_off, &self);
    for (int64_t i = 0; status == SB_OK && i < count; i++) // a sample that is asked for twice is ticked off once
        found[i] = found[sb_hash_index_get(&self.wanted, hashes[i])];
    sb_arena_release(&arena);
    return status;
}
