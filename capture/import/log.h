// One file as a format's reader sees it: lines in, launches out. Everything lives in the import's arena, which also
// remembers a failure to add. Private to capture/import/.
#pragma once

#include "capture/import/values.h"

// One start of the training program. Many are appended to one file when an output folder is used again.
typedef struct sb_launch {
    struct sb_launch *previous; // in the file
    int64_t number;             // from 1
    sb_entries config, environment, seeds;
    sb_values values;
    int64_t start;                     // the step that it began with, or -1 if the log does not say
    int64_t rows, first, last, period; // of the steps at which it logged training
    int64_t planned_steps, train_images;
    bool finished;
    const char *failure; // or NULL
} sb_launch;

typedef struct sb_log {
    sb_arena *arena;
    sb_entries *remarks;
    const struct sb_log_format *format;
    const char *path, *name; // only the name goes into the run file
    bool asked_for;          // by its own path, and not found in a folder or beside another
    const char *text;
    const char **lines;
    int64_t line_count, line; // the number of the current line, from 1
    bool has_open_end;        // no newline ends the text
    int64_t first_number;     // what the file calls step 0
    sb_launch *launch;        // the latest
    const char *excess;       // the error, once a limit is passed. No further line is then given out.
    struct sb_log *next;
} sb_log;

const char *sb_log_next_line(sb_log *log); // NULL at the end
// Whether the current line is the last and has no end, as when the program was killed while writing it.
bool sb_log_is_cut(const sb_log *log);

void sb_log_add_launch(sb_log *log);
// Announces training values for a step. Steps that go back begin another launch.
void sb_log_add_row(sb_log *log, int64_t step);
// Returns false if the text is no number. Timings and memory are no results, and are dropped.
bool sb_log_add_value(sb_log *log, int64_t step, const char *name, const char *text, const char *subject,
                      sb_printing printing);
// Adds to the environment, unless the key is there or the value says that it is not known.
void sb_log_add_fact(sb_log *log, const char *key, const char *value);
// Adds a card to the facts `gpu` and `gpu.count`.
void sb_log_add_gpu(sb_log *log, const char *name);

// The subject of a smoothed value: "median of 20 iterations".
const char *sb_log_window(sb_log *log, const char *statistic, int64_t iterations);

#define SB_WARN(log, ...)                                                                                              \
    sb_entries_add((log)->arena, (log)->remarks,                                                                       \
                   (sb_entry){sb_arena_format((log)->arena, __VA_ARGS__), SB_REMARK_WARNING})
#define SB_FAIL_IN_LINE(log, format, ...)                                                                              \
    SB_FAIL(SB_INVALID, "%s:%lld: " format, (log)->path, (long long)(log)->line, __VA_ARGS__)
