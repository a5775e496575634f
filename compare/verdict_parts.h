// The pieces of a verdict's text and JSON that those of three or more runs are made of too. Private to compare/.
#pragma once

#include "base/json.h"
#include "base/page.h"
#include "compare/verdict.h"

const char *sb_shorten(sb_page *page, const sb_difference *difference, int side); // its value in that run
const char *sb_place_of(sb_page *page, const sb_finding *finding);                // "forward, conv1 (conv)"
const char *sb_cause_of(sb_page *page, const sb_finding *finding);                // "race (low confidence)"

json_t *sb_finding_json(const sb_finding *finding);
json_t *sb_growth_json(const sb_verdict *verdict);
json_t *sb_noise_json(const struct sb_noise *noise);
json_t *sb_lines_json(const sb_lines *lines);
json_t *sb_run_outline_json(const sb_run *run);
