// SGD, Adam and AdamW, with clipping by the gradient's norm. Their meanings and defaults are PyTorch's.
#pragma once

#include "engine/graph/graph.h"

typedef enum { SB_SGD, SB_ADAM, SB_ADAMW } sb_optimizer_type;

typedef struct {
    sb_optimizer_type type;
    double lr, weight_decay;
    double momentum, dampening; // SGD
    bool nesterov;
    sb_reals betas; // Adam
    double eps;
    const char *settings; // all but the rate, as text for the record
} sb_optimizer;

sb_status sb_read_optimizer(sb_schema *schema, const sb_yaml *map, sb_optimizer *optimizer) SB_MUST_USE;

// How many tensors of state each weight has. SB_REGION_OPTIMIZER holds that many zeroed copies of the weights' layout.
int sb_optimizer_state_count(const sb_optimizer *optimizer);
const char *sb_optimizer_state_name(const sb_optimizer *optimizer, int index); // "momentum", "exp_avg"

// The program that takes the complete gradient and changes the weights. It must stay where it was written.
typedef struct {
    sb_program program;
    float constants[SB_MAX_CONSTANTS];
    sb_value clip_factor; // readable after a run, if there is clipping
} sb_update;

// A `clip_norm` of 0 means no clipping.
void sb_write_update(const sb_optimizer *optimizer, double clip_norm, const sb_graph *graph, sb_update *update);
void sb_set_update_step(const sb_optimizer *optimizer, int64_t step, double lr, sb_update *update);

// The name of a weight's complete gradient in a step's record.
const char *sb_total_gradient_name(sb_program *program, const sb_parameter *weight);
