// The report: one HTML file that needs no network. The verdict and the tables are plain markup, and the charts are
// drawn by the scripts in page/ from figures that the file carries as JSON. docs/reports.md describes it.
#pragma once

#include "compare/many/grouping.h"

// Each appends a whole document.
sb_status sb_verdict_html(const sb_verdict *verdict, sb_text *out) SB_MUST_USE;
sb_status sb_grouping_html(const sb_grouping *grouping, sb_text *out) SB_MUST_USE;
sb_status sb_no_verdict_html(const char *reason, sb_text *out) SB_MUST_USE;
