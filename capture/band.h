// A noise band: the range of each loss and metric over a run and its twins, whose starting weights were nudged. It is
// kept in that run's file. A band lives in its run's arena.
#pragma once

#include "capture/reader.h"

#define SB_LOSS_NAME "loss"

// Of the finite values; `low` is above `high` if there were none.
typedef struct {
    double low, high;
} sb_interval;

typedef struct {
    sb_run *run;
    int64_t twins;
    bool races; // an unchanged repeat differed
    double *own_losses;
    sb_interval *losses;  // by step
    sb_interval *metrics; // as the run's
} sb_band;

// A band of the run alone.
sb_status sb_band_start(sb_run *run, sb_band *band) SB_MUST_USE;
// Takes in the twin's values, at those steps and under those names that the band's run has.
sb_status sb_band_widen(sb_band *band, sb_run *twin) SB_MUST_USE;
// Adds the band to `path`, a copy of its run's file that nobody else has open.
sb_status sb_band_write(const sb_band *band, const char *path) SB_MUST_USE;
sb_status sb_band_read(sb_run *run, sb_band *band) SB_MUST_USE;

static inline double sb_interval_width(sb_interval interval) {
    return interval.high > interval.low ? interval.high - interval.low : 0;
}
