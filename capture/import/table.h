// A CSV file of numbers with a column that counts steps, as its program wrote it or a spreadsheet saved it again.
// Private to capture/import/.
#pragma once

#include "capture/import/log.h"

typedef struct {
    sb_log *log;
    char separator[2];
    const char **names, **cells; // the header, and the current row, whose cells may be empty
    int64_t count, name_capacity, cell_capacity;
    int64_t counter, header_line; // the column of steps
    int64_t step;                 // of the current row
    int64_t words;                // cells that held no number
} sb_table;

// Looks near the top of the file for a header with this column, and stops behind it.
bool sb_table_open(sb_log *log, const char *counter, sb_table *table);
bool sb_table_has(const sb_table *table, const char *patterns);
// Refuses a header that is too wide, or that has a name twice.
sb_status sb_table_check_header(sb_table *table) SB_MUST_USE;
// Moves to the next row, or sets *found to false.
sb_status sb_table_next(sb_table *table, bool *found) SB_MUST_USE;
// Adds a cell of the current row to the log, unless it is empty.
sb_status sb_table_take(sb_table *table, int64_t column, int64_t step, const char *subject, sb_printing printing)
    SB_MUST_USE;
