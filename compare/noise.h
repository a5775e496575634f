// Holds the gap between two runs against a band: how far rounding alone moves that training. docs/noise.md has the
// rule.
#pragma once

#include "compare/verdict.h"

typedef struct sb_noise {
    const char *path; // of the band
    int64_t twins;    // the nudged runs that it was measured with
    // By step: the least and the greatest loss of the band's runs, and the widest gap between losses that is inside.
    const double *low, *high, *allowed;
    int64_t steps;

    enum { SB_INSIDE, SB_OUTSIDE, SB_UNDECIDED } place;
    const char *summary; // a sentence, without its full stop
    // Where the gap leaves the band, or else where it comes nearest to that.
    int64_t step;
    const char *name; // "loss", or a metric's
    double gap, allowed_gap;
    bool excuses; // both runs are whole, the gap is inside, and no finding has a cause other than rounding
} sb_noise;

// Sets verdict->noise, in the verdict's arena.
sb_status sb_weigh_against_noise(sb_verdict *verdict, sb_run *band) SB_MUST_USE;
