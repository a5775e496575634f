// SGD, Adam and AdamW, with clipping by the gradient's norm. Their meanings and defaults are PyTorch's.
#pragma once

#include "engine/graph/graph.h"
#include "engine/train/schedule.h"

enum { SB_MOST_GROUPS = 64 };

typedef enum { SB_SGD, SB_ADAM, SB_ADAMW } sb_optimizer_type;

// Weights with a rate and decay of their own. A weight belongs to the first group that picks it.
typedef struct {
    sb_patterns match;
    double lr, weight_decay;
} sb_weight_group;

typedef struct {
    sb_optimizer_type type;
    double lr, weight_decay;
    double momentum, dampening; // SGD
    bool nesterov;
    sb_reals betas; // Adam
    double eps;
    sb_weight_group *groups;
    int64_t group_count;
    const char *settings; // all but the rate, as text for the record
} sb_optimizer;

sb_status sb_read_optimizer(sb_schema *schema, const sb_yaml *map, sb_optimizer *optimizer) SB_MUST_USE;
// Refuses a pattern that picks no weight of the built graph, and a group that earlier ones leave empty.
sb_status sb_check_groups(sb_arena *arena, const sb_optimizer *optimizer, const sb_graph *graph) SB_MUST_USE;

// How many tensors of state each weight has. SB_REGION_OPTIMIZER holds that many zeroed copies of the weights' layout.
int sb_optimizer_state_count(const sb_optimizer *optimizer);
const char *sb_optimizer_state_name(const sb_optimizer *optimizer, int index); // "momentum", "exp_avg"

// The program that takes the complete gradient and changes the weights. It must stay where it was written.
typedef struct {
    sb_program program;
    float constants[SB_MOST_GROUPS + 1][SB_MAX_CONSTANTS]; // by group, and then for the weights in none
    sb_value clip_factor;                                  // readable after a run, if there is clipping
} sb_update;

// A `clip_norm` of 0 means no clipping.
void sb_write_update(const sb_optimizer *optimizer, double clip_norm, const sb_graph *graph, sb_update *update);
void sb_set_update_step(const sb_optimizer *optimizer, const sb_schedule *schedule, int64_t step, int64_t steps,
                        sb_update *update);

// The name of a weight's complete gradient in a step's record.
const char *sb_total_gradient_name(sb_program *program, const sb_parameter *weight);
