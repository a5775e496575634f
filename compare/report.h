// Verdicts and runs, for people and for programs. Text from a run file stays text in both.
#pragma once

#include "base/text.h"
#include "compare/verdict.h"

const char *sb_count_steps(sb_arena *arena, const sb_run *run); // "3 of 10 steps", or with no plan "3 steps"

// Each appends a document that ends with a newline.
sb_status sb_verdict_text(const sb_verdict *verdict, sb_text *out) SB_MUST_USE;
sb_status sb_verdict_json(const sb_verdict *verdict, sb_text *out) SB_MUST_USE;
sb_status sb_run_text(const sb_run *run, sb_text *out) SB_MUST_USE;
sb_status sb_run_json(const sb_run *run, sb_text *out) SB_MUST_USE;
