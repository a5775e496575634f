// How verdicts and summaries speak of imported runs. Private to compare/.
#pragma once

#include "base/page.h"
#include "compare/verdict.h"

const char *sb_logs_headline(sb_page *page, const sb_verdict *verdict);
// "a.db: imported from the logs of YOLO, 11 of 11 epochs, complete"
const char *sb_logs_state(sb_page *page, const sb_run *run);
const char *sb_logs_unit(const sb_verdict *verdict); // "epoch" or "iteration"; NULL if the runs share none
