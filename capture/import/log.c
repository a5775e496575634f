#include "capture/import/log.h"

#include <math.h>

#include "base/numbers.h"
#include "capture/import/names.h"

enum { MOST_LAUNCHES = 4000 };

const char *sb_log_next_line(sb_log *log) {
    return log->line < log->line_count ? log->lines[log->line++] : NULL;
}

static void note_excess(sb_log *log, const char *what, int limit, const char *unit) {
    if (!log->excess)
        log->excess = sb_arena_format(log->arena, "%s:%lld: %s more than %d %s", log->path, (long long)log->line, what,
                                      limit, unit);
    log->line_count = log->line;
}

bool sb_log_is_cut(const sb_log *log) {
    return log->line > 0 && log->line == log->line_count && log->has_open_end;
}

void sb_log_add_launch(sb_log *log) {
    if (log->launch && log->launch->number == MOST_LAUNCHES)
        note_excess(log, "the steps start again, and the file has", MOST_LAUNCHES, "launches");
    sb_launch *launch = sb_arena_allocate(log->arena, 1, sizeof *launch);
    if (!launch)
        return;
    *launch = (sb_launch){log->launch, .number = log->launch ? log->launch->number + 1 : 1, .start = -1};
    log->launch = launch;
}

void sb_log_add_row(sb_log *log, int64_t step) {
    // Some programs write their last row twice.
    if (log->launch->rows > 1 && step == log->launch->last)
        return;
    if (log->launch->rows > 0 && step <= log->launch->last)
        sb_log_add_launch(log);
    sb_launch *launch = log->launch;
    if (launch->rows == 0)
        launch->first = step;
    if (launch->rows++ == 1)
        launch->period = step - launch->first;
    launch->last = step;
}

// A file that was cut may end in the 3.98 or the 3.98e-0 of 3.98e-05, which only the size of earlier values gives away.
static bool lacks_exponent(const sb_log *log, const char *name, const char *text, double number) {
    const sb_values *values = &log->launch->values;
    if (!sb_ends_with(log->lines[log->line - 1], text) || fabs(number) < 1 || fabs(number) >= 10)
        return false;
    for (int64_t i = values->count - 1; i >= 0; i--)
        if (sb_equal(values->items[i].metric.name, name))
            return fabs(values->items[i].metric.value) < 0.01;
    return strpbrk(text, "eE");
}

bool sb_log_add_value(sb_log *log, int64_t step, const char *name, const char *text, const char *subject,
                      sb_printing printing) {
    sb_value value = {.is_cut = sb_log_is_cut(log), .least = printing};
    bool is_number = sb_value_parse(text, &value);
    if (is_number && strlen(name) > SB_LONGEST_VALUE)
        note_excess(log, "the name of a value has", SB_LONGEST_VALUE, "bytes");
    if (log->excess || sb_names_cost(name))
        return true;
    if (!is_number)
        return false;
    if (value.is_cut && lacks_exponent(log, name, text, value.metric.value))
        return true;
    value.metric.step = step;
    value.metric.name = sb_arena_copy(log->arena, name);
    value.metric.subject = sb_names_rate(name) ? SB_SUBJECT_RATE : subject;
    sb_values_add(log->arena, &log->launch->values, value);
    return true;
}

void sb_log_add_fact(sb_log *log, const char *key, const char *value) {
    static const char *const unknown[] = {"", "N/A", "None", "Could not collect", "Not found", "<not set>", NULL};
    sb_entries *environment = &log->launch->environment;
    if (sb_word_index(value, unknown) < 0 && environment->count < SB_MOST_KEYS && !sb_entries_find(environment, key))
        sb_entries_add(log->arena, environment, (sb_entry){key, value, sb_role_of_fact(key)});
}

void sb_log_add_gpu(sb_log *log, const char *name) {
    sb_log_add_fact(log, "gpu", name);
    sb_log_add_fact(log, "gpu.count", "0");
    sb_entries *environment = &log->launch->environment;
    for (sb_entry *fact = environment->items; fact < environment->items + environment->count; fact++) {
        int64_t count;
        if (sb_equal(fact->key, "gpu") && !sb_ends_with(fact->value, name))
            fact->value = sb_arena_format(log->arena, "%.*s, %s", SB_LONGEST_VALUE, fact->value, name);
        if (sb_equal(fact->key, "gpu.count") && sb_parse_integer(fact->value, &count))
            fact->value = sb_arena_format(log->arena, "%llu", (unsigned long long)count + 1);
    }
}

const char *sb_log_window(sb_log *log, const char *statistic, int64_t iterations) {
    if (iterations <= 1)
        return SB_SUBJECT_PLAIN;
    return sb_arena_format(log->arena, "%s of %lld iterations", statistic, (long long)iterations);
}
