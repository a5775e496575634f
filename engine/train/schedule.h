// The learning rate of each step. Warm-up is PyTorch's LinearLR, and the schedule proper starts its own count when that
// ends, as under SequentialLR.
#pragma once

#include "base/schema.h"

typedef enum { SB_CONSTANT, SB_STEP, SB_COSINE } sb_schedule_type;

typedef struct {
    sb_schedule_type type;
    int64_t warmup;
    double warmup_factor;
    int64_t step_size; // step
    double gamma;      // step
    double min_lr;     // cosine
} sb_schedule;

sb_status sb_read_schedule(sb_schema *schema, const sb_yaml *map, sb_schedule *schedule) SB_MUST_USE;

// For a step below `steps`, the length of the whole training.
double sb_learning_rate(const sb_schedule *schedule, double base_lr, int64_t step, int64_t steps);
