#include "capture/checksum.h"

#include <stdio.h>

#include "base/integers.h"
#include "base/text.h"
#include "capture/format.h"

static uint64_t append_bytes(uint64_t hash, const uint8_t *bytes, int length) {
    hash = sb_hash_append(hash, (uint64_t)length);
    int at = 0;
    for (; at + 8 <= length; at += 8)
        hash = sb_hash_append(hash, sb_load_le(bytes + at, 8));
    return at < length ? sb_hash_append(hash, sb_load_le(bytes + at, length - at)) : hash;
}

static uint64_t append_value(uint64_t hash, sqlite3_value *value) {
    int type = sqlite3_value_type(value);
    hash = sb_hash_append(hash, (uint64_t)type);
    switch (type) {
    case SQLITE_NULL: return hash;
    case SQLITE_INTEGER: return sb_hash_append(hash, (uint64_t)sqlite3_value_int64(value));
    // The sum makes 0.0 of -0.0, as storing it may.
    case SQLITE_FLOAT: return sb_hash_append(hash, sb_double_bits(sqlite3_value_double(value) + 0.0));
    default: {
        const uint8_t *bytes = sqlite3_value_blob(value);
        return append_bytes(hash, bytes, bytes ? sqlite3_value_bytes(value) : 0);
    }
    }
}

// In SQL: tally(SIGN, TABLE_NAME, COLUMN...), which is NULL.
static void tally(sqlite3_context *call, int count, sqlite3_value **values) {
    uint64_t hash = 0, *sum = sqlite3_user_data(call);
    for (int i = 1; i < count; i++)
        hash = append_value(hash, values[i]);
    *sum += hash * (uint64_t)sqlite3_value_int64(values[0]);
}

// `row` is what precedes a column's name.
static sb_status write_tally(sb_database *database, const char *table, int sign, const char *row, sb_text *sql) {
    char select[64];
    snprintf(select, sizeof select, "SELECT * FROM %s", table);
    sqlite3_stmt *columns;
    if (sqlite3_prepare_v2(database->handle, select, -1, &columns, NULL) != SQLITE_OK)
        return sb_database_failure(database);
    sb_text_format(sql, "tally(%d, '%s'", sign, table);
    bool is_named = true;
    for (int i = 0; is_named && i < sqlite3_column_count(columns); i++) {
        const char *name = sqlite3_column_name(columns, i);
        is_named = name;
        sb_text_format(sql, ", %s%s", row, name ? name : "");
    }
    sb_text_format(sql, ")");
    sqlite3_finalize(columns);
    return is_named ? SB_OK : SB_FAIL_MEMORY();
}

typedef sb_status script_writer(sb_database *database, const char *table, sb_text *sql);

static sb_status write_triggers(sb_database *database, const char *table, sb_text *sql) {
    sb_text_format(sql, "CREATE TEMP TRIGGER %s_in AFTER INSERT ON %s BEGIN SELECT ", table, table);
    SB_TRY(write_tally(database, table, 1, "new.", sql));
    sb_text_format(sql, "; END; CREATE TEMP TRIGGER %s_out AFTER DELETE ON %s BEGIN SELECT ", table, table);
    SB_TRY(write_tally(database, table, -1, "old.", sql));
    sb_text_format(sql, "; END;");
    return SB_OK;
}

static sb_status write_scan(sb_database *database, const char *table, sb_text *sql) {
    sb_text_format(sql, "SELECT 0 FROM %s WHERE ", table); // which no row passes, so the scan is a single step
    SB_TRY(write_tally(database, table, 1, "", sql));
    sb_text_format(sql, ";");
    return SB_OK;
}

static sb_status tally_tables(sb_database *database, script_writer *write, uint64_t *sum) {
    if (sqlite3_create_function(database->handle, "tally", -1, SQLITE_UTF8, sum, tally, NULL, NULL) != SQLITE_OK)
        return sb_database_failure(database);
    sb_text sql = {0};
    sb_status status = SB_OK;
    for (const sb_table *table = sb_run_tables; table->name && status == SB_OK; table++)
        if (!sb_equal(table->name, "checksum"))
            status = write(database, table->name, &sql);
    if (status == SB_OK)
        status = sb_text_status(&sql);
    if (status == SB_OK)
        status = sb_database_script(database, sb_text_string(&sql));
    sb_text_release(&sql);
    return status;
}

static sb_status read_stored(sb_database *database, uint64_t *sum) {
    int64_t stored = 0;
    SB_TRY(sb_database_integer(database, "SELECT value FROM checksum", NULL, &stored));
    *sum = (uint64_t)stored;
    return SB_OK;
}

sb_status sb_checksum_follow(sb_database *database, uint64_t *sum) {
    SB_TRY(read_stored(database, sum));
    SB_TRY(sb_database_script(database, "PRAGMA recursive_triggers = ON")); // or REPLACE would delete unseen
    return tally_tables(database, write_triggers, sum);
}

sb_status sb_checksum_store(sb_database *database, uint64_t sum) {
    uint64_t stored;
    SB_TRY(read_stored(database, &stored));
    if (stored == sum) // a commit of nothing then costs nothing
        return SB_OK;
    return sb_database_run(database, "REPLACE INTO checksum (rowid, value) VALUES (1, ?)", SB_VALUES(SB_INTEGER(sum)));
}

sb_status sb_checksum_verify(sb_database *database) {
    uint64_t stored, sum = 0;
    SB_TRY(read_stored(database, &stored));
    SB_TRY(tally_tables(database, write_scan, &sum));
    return sum == stored ? SB_OK
                         : SB_FAIL_DAMAGED(database, "%s",
                                           "its tables do not match their checksum, so it was edited, or copied "
                                           "wrongly or while it was being written; copy it again");
}

sb_status sb_checksum_seal(sb_database *database) {
    uint64_t sum = 0;
    SB_TRY(tally_tables(database, write_scan, &sum));
    return sb_checksum_store(database, sum);
}
