// Progress on stderr: a bar on a terminal, and a plain line every few seconds elsewhere.
#pragma once

#include "engine/train/train.h"

typedef struct {
    bool on_terminal;
    int drawn; // the columns that the bar takes; 0 while there is none
    double started, next_report;
    int64_t steps_timed;
    double waited;   // for data, in those steps
    double loss_sum; // since the last report
    int64_t loss_count;
} cli_progress;

cli_progress cli_progress_start(void);
void cli_progress_update(cli_progress *self, const sb_progress *progress);
// Takes the bar away, so that the next line starts clean.
void cli_progress_clear(cli_progress *self);
