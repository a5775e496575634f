// How wide a gap between two runs a noise band allows, at each step. docs/noise.md gives the rule and its reasons.
#pragma once

#include "capture/band.h"

typedef struct {
    sb_band band;
    double *losses;  // by step
    double *metrics; // as the band's
} sb_tolerance;

// It lives in the run's arena.
sb_status sb_tolerance_read(sb_run *band, sb_tolerance *tolerance) SB_MUST_USE;
// By the band's next value of that metric, or else its last. NaN if it has none.
double sb_allowed_metric_gap(const sb_tolerance *tolerance, int64_t step, const sb_metric_record *metric);

// 0 for equal bits, and infinite if only one value is finite.
double sb_gap_between(double a, double b);
