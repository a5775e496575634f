// Goes through the values that two logs both have. Private to compare/logs/.
#pragma once

#include "compare/verdict.h"

// One value, as each run logged it.
typedef struct {
    const sb_metric_record *in[2];
} sb_logged_pair;

typedef struct {
    // At the first step with a difference: the value that tells most, and how many there are. NULL if there is none.
    sb_logged_pair root;
    int64_t values_at_root, differing_at_root;
    int64_t last_agreed; // the last step before it with a result of training in both, or -1
    sb_logged_pair rate; // the first learning rate that differs
    bool has_rate, has_training;
    sb_logged_pair unlike; // the first that was made in another way in each run, and so not compared
    int64_t unlike_count, evaluations_skipped;
} sb_log_walk;

// Also counts what was compared, and finds the growth, in the verdict.
sb_log_walk sb_walk_logs(sb_verdict *verdict, bool with_evaluations);
sb_phase sb_phase_of_logged(const sb_metric_record *metric);
double sb_logged_gap(sb_logged_pair pair); // |a - b| / |a|; 0 if they agree as printed
