// What a report is about, be it two runs or many, and the parts that are made from it. Private to compare/html/.
#pragma once

#include "base/json.h"
#include "compare/html/html.h"

typedef struct {
    sb_run *run;
    const char *label; // "A"
    int group;         // runs of one group have one colour
    int64_t offset;    // as in the verdict
} sb_shown_run;

typedef struct {
    sb_arena arena;
    sb_shown_run *runs;
    int run_count;
    const sb_grouping *grouping; // NULL for two runs
    const sb_verdict *pair;      // whose difference is charted; NULL for many runs that never part
    const sb_run *model;         // whose unit and name for the loss the charts take
    int64_t shift;               // from its steps to those shown; not 0 if both its runs go on from a third
    int64_t first, end;          // the steps to show
    int64_t parting;             // the step of the first difference; -1 if there is none among those
} sb_subject;

const sb_shown_run *sb_shown(const sb_subject *subject, const sb_run *run);
const sb_verdict *sb_verdict_of_split(const sb_split *split); // the one that its finding is from

// Each sets keys of `figures`, which the scripts in page/ read.
sb_status sb_add_curves(const sb_subject *subject, json_t *figures) SB_MUST_USE;
sb_status sb_add_heat_map(const sb_subject *subject, json_t *figures) SB_MUST_USE;

// Each appends markup.
void sb_write_run_name(const sb_shown_run *shown, sb_text *out);
void sb_write_row(const char *key, const char *const *values, int count, bool is_cited, sb_text *out);
sb_status sb_write_verdict(const sb_subject *subject, sb_text *out) SB_MUST_USE;
sb_status sb_write_tables(const sb_subject *subject, sb_text *out) SB_MUST_USE;
