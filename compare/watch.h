// Follows a run while it is written, and has seen enough at its first difference from a reference. It only decides when
// to stop: the verdict comes from the two files, as ever.
#pragma once

#include "capture/writer.h"
#include "compare/tolerance.h"

// The caller fills in the fields from `arena` to `first_step`.
typedef struct {
    sb_onlooker onlooker;
    sb_arena *arena;
    sb_run *reference;
    const sb_tolerance *tolerance; // if set, only a gap that is outside the band is a difference
    int64_t first_step;

    struct sb_seen_result *results; // of steps that are not written yet
    int64_t result_count, result_capacity;
} sb_watch;

sb_onlooker *sb_watch_start(sb_watch *watch);
