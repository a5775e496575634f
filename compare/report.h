// Verdicts and runs, for people and for programs. Text from a run file stays text in both.
#pragma once

#include "base/json.h"
#include "base/page.h"
#include "compare/verdict.h"

const char *sb_count_steps(sb_arena *arena, const sb_run *run); // "3 of 10 steps", or with no plan "3 steps"

enum { SB_MOST_SHOWN_METRICS = 256 };
// The last value of each name, latest first. Returns how many.
int sb_last_metrics(const sb_run *run, const sb_metric_record **last, int room);

// The verdict's words, which the terminal and the HTML report share. The first line is the answer.
void sb_verdict_page(const sb_verdict *verdict, sb_page *page);

// Each appends a document that ends with a newline.
sb_status sb_verdict_text(const sb_verdict *verdict, sb_text *out) SB_MUST_USE;
sb_status sb_verdict_json(const sb_verdict *verdict, sb_text *out) SB_MUST_USE;
sb_status sb_run_text(const sb_run *run, sb_text *out) SB_MUST_USE;
sb_status sb_import_text(const sb_run *run, sb_text *out) SB_MUST_USE; // what was imported, and from where
sb_status sb_run_json(sb_run *run, sb_text *out) SB_MUST_USE;
sb_status sb_band_text(sb_run *run, sb_text *out) SB_MUST_USE;
sb_status sb_band_json(sb_run *run, json_t **document) SB_MUST_USE;
