// One step of both runs, with the op at which they part. Private to compare/.
#pragma once

#include "compare/align.h"
#include "compare/localize.h"

typedef struct {
    int64_t step;
    int64_t effect_step; // when what differs here first reaches the run digest, if the caller knows
    sb_step_record record[2];
    sb_trace trace[2]; // only what both have
    sb_trace_summary summary[2];
    bool has_ops;
    sb_root root;
} sb_scene;

// It lives in the verdict's arena. `even_dead` is as for sb_localize.
sb_status sb_read_scene(sb_verdict *verdict, int64_t step, bool even_dead, sb_scene *at) SB_MUST_USE;
