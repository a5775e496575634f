#include "capture/database.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/text.h"

enum { LONGEST_VALUE = 64 << 20, LONGEST_STATEMENT = 100000 };

sb_status sb_database_gone(const sb_database *database) {
    return SB_FAIL(SB_SYSTEM, "%s was removed or replaced while it was being written", database->name);
}

sb_status sb_database_failure(const sb_database *database) {
    // SQLite keeps no number for a commit whose sync failed.
    bool is_telling = errno == ENOSPC || errno == EDQUOT || errno == EIO;
    int number = is_telling ? errno : sqlite3_system_errno(database->handle), code = sqlite3_errcode(database->handle);
    const char *message = sqlite3_errmsg(database->handle), *verb = database->reading ? "read" : "write";
    if (code == SQLITE_NOMEM)
        return SB_FAIL_MEMORY();
    int detail = sqlite3_extended_errcode(database->handle);
    if (detail == SQLITE_READONLY_DBMOVED || detail == SQLITE_IOERR_DELETE_NOENT)
        return sb_database_gone(database);
    if (database->reading &&
        (code == SQLITE_CORRUPT || code == SQLITE_ERROR || code == SQLITE_NOTADB || code == SQLITE_TOOBIG))
        return SB_FAIL(SB_INVALID, "%s is damaged or cut short (%s); copy it again", database->name, message);
    if (number != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN))
        return SB_FAIL(SB_SYSTEM, "cannot %s %s: %s (%s)", verb, database->name, strerror(number), message);
    return SB_FAIL(SB_SYSTEM, "cannot %s %s: %s", verb, database->name, message);
}

static sb_status connect(sb_database *database, const char *path, int flags, const char *file_system) {
    if (sqlite3_open_v2(path, &database->handle, flags | SQLITE_OPEN_NOMUTEX, file_system) != SQLITE_OK)
        return sb_database_failure(database);
    // Any file may be a stranger's, and its views are programs. Only the base tables are used.
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_limit(database->handle, SQLITE_LIMIT_LENGTH, LONGEST_VALUE);
    sqlite3_limit(database->handle, SQLITE_LIMIT_SQL_LENGTH, LONGEST_STATEMENT);
    return SB_OK;
}

sb_status sb_database_open(sb_database *database, const char *path, const char *name, int flags) {
    *database = (sb_database){.name = name, .reading = flags & SQLITE_OPEN_READONLY};
    // Left bare, a file called ":memory:" or "file:x" would mean something else to SQLite.
    char *plain = sqlite3_mprintf("%s%s", path[0] == '/' ? "" : "./", path);
    sb_status status =
        plain ? connect(database, plain, flags, database->reading ? NULL : "unix-none") : SB_FAIL_MEMORY();
    sqlite3_free(plain);
    return status;
}

static int keep_path(sqlite3_vfs *file_system, const char *path, int room, char *out) {
    (void)file_system;
    return snprintf(out, (size_t)room, "%s", path) < room ? SQLITE_OK : SQLITE_CANTOPEN;
}

static sqlite3_vfs literal;

static void register_literal(void) {
    const sqlite3_vfs *usual = sqlite3_vfs_find(NULL);
    if (!usual)
        return;
    literal = *usual;
    literal.zName = "samebits";
    literal.xFullPathname = keep_path;
    sqlite3_vfs_register(&literal, false);
}

sb_status sb_database_open_literally(sb_database *database, const char *path, const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *database = (sb_database){.name = name};
    pthread_once(&once, register_literal);
    return literal.zName ? connect(database, path, SQLITE_OPEN_READWRITE, literal.zName) : SB_FAIL_MEMORY();
}

void sb_database_close(sb_database *database) {
    while (database->prepared_count > 0)
        sqlite3_finalize(database->prepared[--database->prepared_count].statement);
    sqlite3_close(database->handle);
    database->handle = NULL;
}

sb_status sb_database_script(sb_database *database, const char *sql) {
    return sqlite3_exec(database->handle, sql, NULL, NULL, NULL) == SQLITE_OK ? SB_OK : sb_database_failure(database);
}

static sb_status prepare(sb_database *database, const char *sql, sb_prepared **prepared) {
    for (*prepared = database->prepared; *prepared < database->prepared + database->prepared_count; ++*prepared)
        if ((*prepared)->sql == sql)
            return SB_OK;
    if (database->prepared_count == SB_MAX_STATEMENTS)
        return SB_FAIL(SB_SYSTEM, "more than %d kinds of statement", SB_MAX_STATEMENTS);
    **prepared = (sb_prepared){sql};
    if (sqlite3_prepare_v2(database->handle, sql, -1, &(*prepared)->statement, NULL) != SQLITE_OK)
        return sb_database_failure(database);
    database->prepared_count++;
    return SB_OK;
}

static int bind(sqlite3_stmt *statement, int position, const sb_bound *value) {
    switch (value->type) {
    case SQLITE_INTEGER: return sqlite3_bind_int64(statement, position, value->integer);
    case SQLITE_FLOAT: return sqlite3_bind_double(statement, position, value->real);
    case SQLITE_TEXT: return sqlite3_bind_text(statement, position, value->pointer, -1, SQLITE_STATIC);
    default: return sqlite3_bind_blob64(statement, position, value->pointer, (uint64_t)value->integer, SQLITE_STATIC);
    }
}

// A column for which there is no memory reads as empty, which the visitor may take for damage.
static sb_status visit_row(sb_database *database, sqlite3_stmt *row, sb_row_visitor *visit, void *context) {
    sb_status status = visit(context, row);
    return sqlite3_errcode(database->handle) == SQLITE_NOMEM ? SB_FAIL_MEMORY() : status;
}

static sb_status visit_rows(sb_database *database, sqlite3_stmt *statement, const sb_bound *values,
                            sb_row_visitor *visit, void *context) {
    for (int i = 0; values && values[i].type; i++)
        if (bind(statement, i + 1, &values[i]) != SQLITE_OK)
            return sb_database_failure(database);
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW)
        if (visit)
            SB_TRY(visit_row(database, statement, visit, context));
    return code == SQLITE_DONE ? SB_OK : sb_database_failure(database);
}

sb_status sb_database_query(sb_database *database, const char *sql, const sb_bound *values, sb_row_visitor *visit,
                            void *context) {
    sb_prepared *query;
    SB_TRY(prepare(database, sql, &query));
    sb_status status = visit_rows(database, query->statement, values, visit, context);
    sqlite3_reset(query->statement);
    return status;
}

static sb_status advance(sb_database *database, sb_prepared *query) {
    sqlite3_stmt *row = query->statement;
    int code = sqlite3_step(row);
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        return sb_database_failure(database);
    // A damaged file may have anything for a step. Such a row belongs to none, and makes the walk search anew.
    query->ahead = code == SQLITE_DONE                             ? INT64_MAX
                   : sqlite3_column_type(row, 0) == SQLITE_INTEGER ? sqlite3_column_int64(row, 0)
                                                                   : INT64_MIN;
    return SB_OK;
}

sb_status sb_database_walk(sb_database *database, const char *sql, int64_t step, sb_row_visitor *visit, void *context) {
    sb_prepared *query;
    SB_TRY(prepare(database, sql, &query));
    bool goes_on = query->is_walking && step > query->step && step <= query->ahead;
    query->is_walking = false; // after a failure
    if (!goes_on) {
        sqlite3_reset(query->statement);
        sqlite3_bind_int64(query->statement, 1, step);
        SB_TRY(advance(database, query));
    }
    while (query->ahead == step && step < INT64_MAX) {
        SB_TRY(visit_row(database, query->statement, visit, context));
        SB_TRY(advance(database, query));
    }
    query->is_walking = true;
    query->step = step;
    return SB_OK;
}

sb_status sb_database_run(sb_database *database, const char *sql, const sb_bound *values) {
    return sb_database_query(database, sql, values, NULL, NULL);
}

static sb_status take_integer(void *value, sqlite3_stmt *row) {
    *(int64_t *)value = sqlite3_column_int64(row, 0);
    return SB_OK;
}

sb_status sb_database_integer(sb_database *database, const char *sql, const sb_bound *values, int64_t *value) {
    return sb_database_query(database, sql, values, take_integer, value);
}

const char *sb_column_text(sqlite3_stmt *row, int column) {
    const unsigned char *text = sqlite3_column_text(row, column);
    return text ? (const char *)text : "";
}
