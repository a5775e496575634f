// A thin layer over SQLite: statements are prepared once, values are always bound, and errors name the file. Private
// to capture/.
#pragma once

#include <sqlite3.h>

#include "base/memory.h"

enum { SB_MAX_STATEMENTS = 48 };

typedef struct {
    const char *sql;
    sqlite3_stmt *statement;
    bool is_walking;     // then it has passed the rows up to `step`, and stands at one of step `ahead`
    int64_t step, ahead; // INT64_MAX at the end
} sb_prepared;

typedef struct {
    sqlite3 *handle;
    const char *name; // for messages
    bool reading;
    sb_prepared prepared[SB_MAX_STATEMENTS];
    int prepared_count;
} sb_database;

typedef struct {
    int type;        // SQLITE_INTEGER and the like; 0 ends a list
    int64_t integer; // or a blob's length
    double real;
    const void *pointer; // NULL binds SQL's NULL
} sb_bound;

#define SB_INTEGER(value) ((sb_bound){.type = SQLITE_INTEGER, .integer = (int64_t)(value)})
#define SB_REAL(value) ((sb_bound){.type = SQLITE_FLOAT, .real = (value)})
#define SB_TEXT(value) ((sb_bound){.type = SQLITE_TEXT, .pointer = (value)})
#define SB_BLOB(bytes, length) ((sb_bound){.type = SQLITE_BLOB, .pointer = (bytes), .integer = (int64_t)(length)})
#define SB_VALUES(...) ((const sb_bound[]){__VA_ARGS__, {0}})

// Unless it is read-only, the file must be a private one: no locks are taken, which TMPDIR may lack.
sb_status sb_database_open(sb_database *database, const char *path, const char *name, int flags) SB_MUST_USE;
// For writing a shared file that is there, by an absolute path in which no link is resolved beforehand.
sb_status sb_database_open_literally(sb_database *database, const char *path, const char *name) SB_MUST_USE;
void sb_database_close(sb_database *database);
// Sets the error text from SQLite's last failure.
sb_status sb_database_failure(const sb_database *database);
sb_status sb_database_gone(const sb_database *database); // sets it for a file that has lost its name

// Several statements with no values.
sb_status sb_database_script(sb_database *database, const char *sql) SB_MUST_USE;

// Runs one statement and hands each row to `visit`, which may be NULL. Statements are kept by the address of `sql`, so
// it must be a literal, and `visit` must not run the same one.
typedef sb_status sb_row_visitor(void *context, sqlite3_stmt *row);
sb_status sb_database_query(sb_database *database, const char *sql, const sb_bound *values, sb_row_visitor *visit,
                            void *context) SB_MUST_USE;
// As a query for the rows of one step, but a loop over the steps costs no search for each. `sql` gives the rows from
// step ?1 on, in the order of their first column, which is the step. The database must not change in between.
sb_status sb_database_walk(sb_database *database, const char *sql, int64_t step, sb_row_visitor *visit, void *context)
    SB_MUST_USE;
sb_status sb_database_run(sb_database *database, const char *sql, const sb_bound *values) SB_MUST_USE;
// The first column of the last row; *value stays as it is if there is none.
sb_status sb_database_integer(sb_database *database, const char *sql, const sb_bound *values, int64_t *value)
    SB_MUST_USE;

const char *sb_column_text(sqlite3_stmt *row, int column); // "" for NULL; valid until the next row
