#include "tests/fuzz/run_mutator.h"

#include <math.h>
#include <zlib.h>

#include "capture/checksum.h"
#include "capture/format.h"
#include "tests/fuzz/draws.h"

enum { MOST_CELL_BYTES = 1 << 15, GROWTH_BYTES = 64, MOST_EDITS = 4 };

// One edit, which can be made in several files.
typedef struct {
    sb_arena arena;
    const char *table, *column;
    const char *columns, *columns_with_value; // "a, b, c" and "a, ?1, c"
    long long row;
    sb_bound value;
    const char *sql;
} edit;

// SQLite may refuse any statement, since the bytes of the file may have been changed before.
static sqlite3_stmt *first_row(const sb_database *database, const char *sql) {
    sqlite3_stmt *row = NULL;
    if (sqlite3_prepare_v2(database->handle, sql, -1, &row, NULL) == SQLITE_OK && sqlite3_step(row) == SQLITE_ROW)
        return row;
    sqlite3_finalize(row);
    return NULL;
}

static int64_t count_rows(const sb_database *database, edit *self) {
    sqlite3_stmt *row = first_row(database, sb_arena_format(&self->arena, "SELECT count(*) FROM %s", self->table));
    int64_t count = row ? sqlite3_column_int64(row, 0) : 0;
    sqlite3_finalize(row);
    return count;
}

static sb_bound change_bytes(edit *self, sqlite3_stmt *row, int column, int type) {
    uint8_t *bytes = sb_arena_allocate(&self->arena, 2 * MOST_CELL_BYTES, 1), *plain = bytes + MOST_CELL_BYTES;
    REQUIRE(bytes);
    const uint8_t *old = sqlite3_column_blob(row, column);
    uLongf length = (uLongf)sb_min(sqlite3_column_bytes(row, column), MOST_CELL_BYTES / 2), inflated = length * 4;
    if (old)
        memcpy(bytes, old, length);
    size_t room = length + GROWTH_BYTES;
    if (type == SQLITE_TEXT) {
        bytes[mutate_text(bytes, length, room)] = '\0';
        return SB_TEXT(bytes);
    }
    if (sb_equal(self->column, "lines") && inflated < MOST_CELL_BYTES &&
        uncompress(plain, &inflated, bytes, length) == Z_OK && inflated > 0) {
        LLVMFuzzerMutate(plain, inflated, inflated);
        length = MOST_CELL_BYTES;
        REQUIRE(compress(bytes, &length, plain, inflated) == Z_OK);
    } else if (length >= 8 && draw(2)) { // hashes and sketches are words
        uint8_t *word = bytes + draw((int64_t)length / 8) * 8;
        int64_t other = (int64_t)sb_load_le(bytes + draw((int64_t)length / 8) * 8, 8);
        sb_store_le(word, (uint64_t)(draw(4) ? change_integer(other) : other), 8);
    } else if (length > 0 && draw(4)) {
        LLVMFuzzerMutate(bytes, length, length);
    } else {
        length = LLVMFuzzerMutate(bytes, length, room);
    }
    return SB_BLOB(bytes, length);
}

static sb_bound change_cell(edit *self, sqlite3_stmt *row, int column) {
    int type = draw(16) ? sqlite3_column_type(row, column) : (int)draw(SQLITE_NULL) + 1;
    double real = sqlite3_column_double(row, column);
    switch (type) {
    case SQLITE_INTEGER: return SB_INTEGER(change_integer(sqlite3_column_int64(row, column)));
    case SQLITE_FLOAT:
        return SB_REAL(ONE_OF(double, 0, -real, real * 1.01, 1e308, -1e308, 5e-324, INFINITY, -INFINITY));
    case SQLITE_NULL: return SB_TEXT(NULL);
    default: return change_bytes(self, row, column, type);
    }
}

static void plan_statement(edit *self) {
    sb_arena *arena = &self->arena;
    const char *table = self->table, *column = self->column, *columns = self->columns;
    const char *from_row = sb_arena_format(arena, "FROM %s LIMIT 1 OFFSET %lld", table, self->row);
    const char *one = sb_arena_format(arena, "(%s) IS (SELECT %s %s)", columns, columns, from_row);
    const char *alike = sb_arena_format(arena, "%s %s (SELECT %s %s)", column, draw(2) ? "IS" : ">=", column, from_row);
    const char *rows = draw(4) ? one : alike;
    const char *other = sb_arena_format(arena, "(SELECT %s FROM %s LIMIT 1 OFFSET %lld)", column, table,
                                        (long long)draw(2 * self->row + 2));
    int64_t kind = draw(8);
    if (kind > 4 && sb_equal(table, "outputs")) // leaves an op with none, and all the counts right
        self->sql = sb_arena_format(arena,
                                    "UPDATE outputs SET seq = seq + 1, output = output - 99 WHERE ?1 IS ?1 AND"
                                    " (program, seq) IS (SELECT program, seq %s)",
                                    from_row);
    else if (kind == 0)
        self->sql = sb_arena_format(arena, "DELETE FROM %s WHERE ?1 IS ?1 AND %s", table, rows);
    else if (kind == 1)
        self->sql = sb_arena_format(arena, "REPLACE INTO %s SELECT %s FROM %s WHERE %s", table,
                                    self->columns_with_value, table, rows);
    else
        self->sql = sb_arena_format(arena, "UPDATE OR REPLACE %s SET %s = %s WHERE ?1 IS ?1 AND %s", table, column,
                                    kind == 2 ? other : "?1", rows);
}

static void plan_edit(const sb_database *database, edit *self) {
    int tables = 0;
    while (sb_run_tables[tables].name)
        tables++;
    int64_t rows = 0;
    for (int tries = 0; rows == 0 && tries < tables; tries++) {
        // Most of the code is behind a few tables. The first of all is the checksum.
        self->table = draw(2) ? ONE_OF(const char *, "ops", "ops", "texts", "traces", "step_records", "run", "config")
                              : sb_run_tables[1 + draw(tables - 1)].name;
        rows = count_rows(database, self);
    }
    self->row = draw(rows);
    sb_arena *arena = &self->arena;
    sqlite3_stmt *row =
        first_row(database, sb_arena_format(arena, "SELECT * FROM %s LIMIT 1 OFFSET %lld", self->table, self->row));
    if (!row)
        return;
    int column = (int)draw(sqlite3_column_count(row));
    self->column = sb_arena_copy(arena, sqlite3_column_name(row, column));
    self->columns = self->columns_with_value = "";
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        const char *name = sqlite3_column_name(row, i), *comma = i ? ", " : "";
        self->columns = sb_arena_format(arena, "%s%s%s", self->columns, comma, name);
        self->columns_with_value =
            sb_arena_format(arena, "%s%s%s", self->columns_with_value, comma, i == column ? "?1" : name);
    }
    self->value = change_cell(self, row, column);
    sqlite3_finalize(row);
    plan_statement(self);
}

typedef struct {
    sb_database *database;
    sb_digest chain;
} chaining;

static sb_status mend_link(void *context, sqlite3_stmt *row) {
    chaining *self = context;
    sb_step_record step = {sqlite3_column_int64(row, 0),
                           .loss = sb_double_from_bits((uint64_t)sqlite3_column_int64(row, 1))};
    const uint8_t *hashes = sqlite3_column_blob(row, 2);
    for (int64_t part = 0; part < sb_min(SB_PART_COUNT, sqlite3_column_bytes(row, 2) / SB_HASH_BYTES); part++)
        step.hash[part] = sb_unpack_hash(hashes + part * SB_HASH_BYTES);
    sb_chain_extend(&self->chain, &step);
    return sb_database_run(self->database, "UPDATE step_records SET chain = ? WHERE step = ?",
                           SB_VALUES(SB_BLOB(&self->chain, SB_LINK_BYTES), SB_INTEGER(step.step)));
}

static sb_status mend_metric(void *database, sqlite3_stmt *row) {
    int64_t bits = sqlite3_column_int64(row, 0);
    return sb_database_run(database, "UPDATE metrics SET value = ? WHERE bits = ?",
                           SB_VALUES(SB_REAL(sb_double_from_bits((uint64_t)bits)), SB_INTEGER(bits)));
}

static sb_status apply(sb_database *database, const edit *self) {
    SB_TRY(sb_database_run(database, self->sql, SB_VALUES(self->value)));
    if (sb_equal(self->table, "metrics"))
        SB_TRY(
            sb_database_query(database, "SELECT DISTINCT bits FROM metrics ORDER BY 1", NULL, mend_metric, database));
    if (sb_equal(self->table, "step_records")) {
        chaining links = {database};
        SB_TRY(sb_database_query(database, "SELECT step, loss_bits, hashes FROM step_records ORDER BY step", NULL,
                                 mend_link, &links));
        SB_TRY(sb_database_run(database, "UPDATE run SET value = ? WHERE key = 'run_digest'",
                               SB_VALUES(SB_TEXT(sb_digest_hex(&links.chain).text))));
    }
    return sb_checksum_seal(database);
}

// Plans the edit if that is yet to do. The new content lives in its arena. Returns whether SQLite made it.
static bool edit_file(edit *self, fuzz_file *file) {
    sb_database database = {.name = file->name};
    sqlite3_int64 length = (sqlite3_int64)file->content.length, room = 2 * length + 1;
    uint8_t *bytes = sb_arena_allocate(&self->arena, room, 1);
    REQUIRE(bytes && sqlite3_open(":memory:", &database.handle) == SQLITE_OK);
    memcpy(bytes, file->content.bytes, (size_t)length);
    REQUIRE(sqlite3_deserialize(database.handle, "main", bytes, length, room, 0) == SQLITE_OK);
    if (!self->sql)
        plan_edit(&database, self);
    bool is_made = self->sql && apply(&database, self) == SB_OK &&
                   sqlite3_serialize(database.handle, "main", &length, SQLITE_SERIALIZE_NOCOPY);
    if (is_made)
        file->content = (fuzz_input){bytes, (size_t)length};
    sb_database_close(&database);
    return is_made;
}

// Some code is reached only where the files agree.
static bool edit_files(edit *self, fuzz_file *files, int count) {
    int64_t chosen = draw(count);
    if (!edit_file(self, &files[chosen]))
        return false;
    for (int i = 0, in_all = draw(3) == 0; in_all && i < count; i++)
        if (i != chosen)
            edit_file(self, &files[i]);
    return true;
}

static void swap_contents(fuzz_file *a, fuzz_file *b) {
    fuzz_input content = a->content;
    a->content = b->content;
    b->content = content;
}

static fuzz_file draw_range(sb_arena *arena) {
    const char *range = sb_arena_format(arena, "%lld:%lld", (long long)ONE_OF(int64_t, 0, 1, 2, 5, INT64_MAX - 1),
                                        (long long)ONE_OF(int64_t, 1, 2, 3, 9, INT64_MAX));
    return (fuzz_file){"steps", {(const uint8_t *)range, strlen(range)}};
}

size_t mutate_run_files(uint8_t *bytes, size_t length, size_t room) {
    fuzz_file files[MOST_FILES] = {0};
    int count = split_files((fuzz_input){bytes, length}, "a.db", files);
    int runs = count - (count > 1 && sb_equal(files[count - 1].name, "steps"));
    edit self = {0};
    int64_t kind = draw(32);
    bool is_changed = kind > 0;
    if (kind == 1) {
        swap_contents(&files[0], &files[runs - 1]);
    } else if (kind == 2 && runs < MOST_FILES) {
        files[runs] = draw_range(&self.arena);
        count = runs + 1;
    } else if (kind == 3 && runs == 2) {
        files[count++] = files[runs];
        files[runs] = (fuzz_file){"c.db", files[draw(runs)].content};
    } else if (is_changed) {
        is_changed = false;
        for (int64_t edits = 1 + draw(MOST_EDITS); edits > 0; edits--, self.sql = NULL)
            is_changed |= edit_files(&self, files, runs);
    }
    sb_text input = {0};
    for (int i = 0; i < count; i++)
        append_file(&input, files[i].name, files[i].content);
    if (is_changed && (size_t)input.length <= room)
        memcpy(bytes, sb_text_string(&input), length = (size_t)input.length);
    else if (length > 0)
        LLVMFuzzerMutate(bytes, length, length); // which keeps the pages where they are, as often as not
    sb_text_release(&input);
    sb_arena_release(&self.arena);
    return length;
}
