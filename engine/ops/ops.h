// The ops, one to a file. Their meanings and defaults are PyTorch's.
#pragma once

#include "engine/graph/op.h"

extern const sb_op sb_add_op, sb_avg_pool_op, sb_batch_norm_op, sb_conv_op, sb_dropout_op, sb_flatten_op,
    sb_frozen_batch_norm_op, sb_gate_op, sb_global_avg_pool_op, sb_hard_sigmoid_op, sb_hard_swish_op, sb_linear_op,
    sb_max_pool_op, sb_relu_op, sb_upsample_op;
// Ends every model. Its inputs are the scores and the labels, and saved[0] is each sample's loss.
extern const sb_op sb_cross_entropy_op;

// Those that a config can name; ends with NULL.
extern const sb_op *const sb_layer_ops[];

// Checks for an op's `build`, with errors that name the layer before.
sb_status sb_expect_image(const sb_node *node, const sb_node *input) SB_MUST_USE;
sb_status sb_expect_vector(const sb_node *node, const sb_node *input) SB_MUST_USE;
// Sets the node's rows and columns to what the window leaves of the input's.
sb_status sb_fit_window(sb_node *node, const sb_node *input, const sb_geometry *geometry) SB_MUST_USE;

// A weight whose first axis is the outputs, and maybe a bias, both drawn from +-1 / sqrt(inputs to each output).
void sb_declare_weight_and_bias(sb_node *node, sb_shape weight, bool with_bias);
