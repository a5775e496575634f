#include "capture/import/table.h"

#include <stdlib.h>
#include <strings.h>

#include "base/numbers.h"
#include "capture/import/scan.h"

enum { MOST_TITLE_LINES = 8, LONGEST_HEADER = 1 << 20, MOST_COLUMNS = 20000 /* more than a spreadsheet pads to */ };

static const char *next_cell(sb_table *table, const char **rest) {
    sb_arena *arena = table->log->arena;
    const char *start = *rest + strspn(*rest, " "), *end = *start == '"' ? strchr(start + 1, '"') : NULL;
    while (end && end[1] == '"')
        end = strchr(end + 2, '"');
    if (!end || !strchr(table->separator, end[1 + strspn(end + 1, " ")]))
        return sb_next_piece(arena, rest, table->separator);
    *rest = end;
    sb_next_piece(arena, rest, table->separator);
    return sb_trimmed(arena, start + 1, (size_t)(end - start - 1));
}

static int64_t split(sb_table *table, const char *line, const char ***cells, int64_t *capacity) {
    int64_t count = 0;
    while (line && count <= MOST_COLUMNS &&
           sb_arena_reserve(table->log->arena, cells, capacity, count + 1, sizeof **cells))
        (*cells)[count++] = next_cell(table, &line);
    return count;
}

static bool take_header(sb_table *table, const char *line, const char *counter) {
    if (strlen(line) > LONGEST_HEADER || !strcasestr(line, counter))
        return false;
    for (const char *separator = ",;\t"; *separator; separator++) {
        table->separator[0] = *separator;
        table->count = split(table, line, &table->names, &table->name_capacity);
        for (table->counter = 0; table->count > 1 && table->counter < table->count; table->counter++)
            if (strcasecmp(table->names[table->counter], counter) == 0)
                return true;
    }
    return false;
}

bool sb_table_open(sb_log *log, const char *counter, sb_table *table) {
    *table = (sb_table){.log = log};
    log->line = 0;
    for (const char *line; log->line <= MOST_TITLE_LINES && (line = sb_log_next_line(log));) {
        table->header_line = log->line;
        if (take_header(table, line, counter))
            return true;
    }
    return false;
}

bool sb_table_has(const sb_table *table, const char *patterns) {
    for (int64_t i = 0; i < table->count; i++)
        if (sb_matches_any_case(table->names[i], patterns))
            return true;
    return false;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

sb_status sb_table_check_header(sb_table *table) {
    sb_log *log = table->log;
    if (table->count > MOST_COLUMNS)
        return SB_FAIL_IN_LINE(log, "the header has more than %d columns", MOST_COLUMNS);
    const char **sorted = sb_arena_allocate(log->arena, table->count, sizeof *sorted);
    SB_TRY(sb_arena_status(log->arena));
    memcpy(sorted, table->names, (size_t)table->count * sizeof *sorted);
    qsort(sorted, (size_t)table->count, sizeof *sorted, by_text);
    for (int64_t i = 1; i < table->count; i++)
        if (*sorted[i] && sb_equal(sorted[i - 1], sorted[i]))
            return SB_FAIL_IN_LINE(log, "two columns are called '%.80s'; remove or rename one", sorted[i]);
    return SB_OK;
}

sb_status sb_table_next(sb_table *table, bool *found) {
    sb_log *log = table->log;
    *found = false;
    for (const char *line; (line = sb_log_next_line(log));) {
        if (!line[strspn(line, " \t,;\"")] || sb_equal(line, log->lines[table->header_line - 1]))
            continue;
        int64_t count = split(table, line, &table->cells, &table->cell_capacity);
        SB_TRY(sb_arena_status(log->arena));
        if (count > MOST_COLUMNS)
            return SB_FAIL_IN_LINE(log, "the row has more than %d cells", MOST_COLUMNS);
        while (count > table->count && !*table->cells[count - 1])
            count--;
        if (count < table->count && sb_log_is_cut(log)) {
            SB_WARN(log, "the last line of %s is cut short, and was left out", log->name);
            continue;
        }
        if (count != table->count)
            return SB_FAIL_IN_LINE(log, "the row has %lld cells, and the header has %lld", (long long)count,
                                   (long long)table->count);
        const char *counter = table->cells[table->counter];
        if (sb_may_group_thousands(counter))
            return SB_FAIL_IN_LINE(log, "the %s is '%.40s'; save it as a whole number with no point",
                                   table->names[table->counter], counter);
        if (!sb_parse_integer(counter, &table->step) || table->step < 0 || table->step >= SB_MOST_LOGGED_STEPS)
            return SB_FAIL_IN_LINE(log, "the %s is '%.40s', which is no count", table->names[table->counter], counter);
        *found = true;
        break;
    }
    return SB_OK;
}

sb_status sb_table_take(sb_table *table, int64_t column, int64_t step, const char *subject, sb_printing printing) {
    sb_log *log = table->log;
    const char *name = table->names[column], *cell = table->cells[column], *comma = strchr(cell, ',');
    if (!*cell || !*name)
        return SB_OK;
    // No program that we read groups thousands, so a comma is a spreadsheet's decimal point.
    const char *text = comma ? sb_arena_format(log->arena, "%.*s.%s", (int)(comma - cell), cell, comma + 1) : cell;
    if (sb_log_add_value(log, step, name, text, subject, printing) || sb_log_is_cut(log))
        return SB_OK;
    if (!strpbrk(cell, "0123456789")) {
        if (table->words++ == 0)
            SB_WARN(log, "cells of %s that hold words were left out, as %.80s in line %lld", log->name, name,
                    (long long)log->line);
        return SB_OK;
    }
    return SB_FAIL_IN_LINE(log, "%.80s is '%.40s', which is no number", name, cell);
}
