// Early stopping: its settings, and the best weights so far.
#pragma once

#include "engine/graph/graph.h"
#include "engine/graph/runner.h"
#include "engine/train/measures.h"

typedef struct {
    int64_t patience; // in validations; 0 for no early stopping
    int64_t every;    // steps between validations; 0 for an epoch
    sb_measure metric;
    double min_gain;
} sb_stopping;

// An absent map turns it off, and adds no entries.
sb_status sb_read_stopping(sb_schema *schema, const sb_yaml *map, bool detects, sb_stopping *stopping) SB_MUST_USE;

// All that early stopping remembers: how much patience is left follows from `steps`. A zeroed one has no best yet.
typedef struct {
    int64_t steps; // after which it was validated
    double value;
    float *weights, *buffers; // the host's copies of those regions
} sb_best;

sb_status sb_best_allocate(sb_best *best, const sb_graph *graph) SB_MUST_USE; // on failure too, it must be released
void sb_best_release(sb_best *best);

// Keeps the runner's weights if the value is a gain. A second call for the same value changes nothing.
sb_status sb_best_consider(sb_best *best, const sb_stopping *stopping, const sb_graph *graph, const sb_runner *runner,
                           int64_t steps, double value) SB_MUST_USE;
// Puts them back.
sb_status sb_best_restore(const sb_best *best, const sb_graph *graph, const sb_runner *runner) SB_MUST_USE;
