// Turns a graph into the program for one shard: forward, and when training, reverse-mode gradients.
#pragma once

#include "engine/graph/op.h"

typedef struct {
    sb_pass_kind kind;
    sb_program program;
    // Readable after a run. A detector's training has only the loss, and its evaluation only the results.
    sb_value loss, sample_losses, scores;
    sb_value *results; // by node
    bool is_reported;  // its kernels, to rank 0
} sb_pass;

// Fills in a pass that is zeroed but for its kind. Training writes every weight's gradient, already weighted by the
// shard's share of the batch, to SB_REGION_GRADIENTS. Without `samples`, it only puts a whole batch on record.
sb_status sb_write_pass(const sb_graph *graph, sb_pass *pass) SB_MUST_USE;

// What the batch's images and labels are to a program.
sb_value sb_source_value(const sb_graph *graph, int64_t node, int64_t samples);
