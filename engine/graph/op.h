// What an op provides, and what it works with. An op knows no backend: it writes launches into a program.
#pragma once

#include "engine/graph/graph.h"

// What a pass is for. Together with the graph it decides the whole program.
typedef struct {
    int64_t samples;       // in this shard
    int64_t batch_samples; // in all shards together; 0 when evaluating
    bool training;
    bool keeps_statistics; // running statistics are shard 0's
    // Where images change their size: the rows and columns of this pass's, and of the batch's that they lie in. Or 0.
    int64_t canvas[2], batch_canvas[2];
} sb_pass_kind;

// One node in one pass.
typedef struct {
    sb_program *program;
    const sb_node *node;
    const sb_pass_kind *kind;
    sb_value in[2], parameter[SB_MAX_PARAMETERS];

    sb_value out;                 // forward sets it, by sb_layer_output
    sb_value saved[SB_MAX_SAVED]; // from forward to backward

    sb_value out_gradient;
    bool wants_gradient[2];
    sb_value in_gradient[2];                        // backward sets those that are wanted, by sb_layer_gradient
    sb_value parameter_gradient[SB_MAX_PARAMETERS]; // and writes into these, where sb_learns
} sb_layer;

struct sb_op {
    const char *name; // in configs and records
    const sb_field *fields;
    size_t settings_size;
    const char *short_key;  // what the bare value in `{linear: 10}` stands for
    const char *second_key; // if it has a second input, the key that names it
    bool draws;             // from node->stream

    // Checks the inputs, sets node->shape (the first input's unless changed) and declares parameters. May be NULL.
    sb_status (*build)(sb_node *node, const sb_node *const *inputs);
    void (*forward)(sb_layer *layer);
    void (*backward)(sb_layer *layer); // NULL if no gradient passes through it
};

static inline void sb_declare(sb_node *node, sb_parameter parameter) {
    node->parameters[node->parameter_count++] = parameter;
}

// Whether the node has that parameter, and backward is to write its gradient.
static inline bool sb_learns(const sb_layer *layer, int parameter) {
    return parameter < layer->node->parameter_count && !layer->node->parameters[parameter].is_buffer;
}

// A new value of the node's output shape, or of its first input's.
sb_value sb_new_output(const sb_layer *layer);
sb_value sb_new_like_input(const sb_layer *layer);

void sb_layer_output(sb_layer *layer, sb_value value);
// A further output, on record as "LAYER.SUFFIX".
sb_value sb_layer_extra(sb_layer *layer, const char *suffix, sb_value value);
// Names a value that backward reads but that is not worth a fingerprint, so that dumps hold all of that op's inputs.
sb_value sb_layer_private(sb_layer *layer, const char *suffix, sb_value value);
// A value that already has a name is passed on as it is.
void sb_layer_gradient(sb_layer *layer, int input, sb_value value);
