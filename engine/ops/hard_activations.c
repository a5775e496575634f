// Hard-sigmoid, a ramp from 0 at -3 to 1 at 3, and hard-swish, which is the input times that.
#include "engine/ops/ops.h"

static void forward(sb_layer *layer) {
    sb_formula formula = layer->node->op == &sb_hard_swish_op ? SB_FORMULA_hard_swish : SB_FORMULA_hard_sigmoid;
    sb_layer_output(layer, sb_map(layer->program, formula, SB_LIST(layer->in[0]), NULL));
}

static void backward(sb_layer *layer) {
    sb_formula formula =
        layer->node->op == &sb_hard_swish_op ? SB_FORMULA_hard_swish_gradient : SB_FORMULA_hard_sigmoid_gradient;
    sb_layer_gradient(layer, 0, sb_map(layer->program, formula, SB_LIST(layer->out_gradient, layer->in[0]), NULL));
}

const sb_op sb_hard_sigmoid_op = {"hard_sigmoid", .forward = forward, .backward = backward};
const sb_op sb_hard_swish_op = {"hard_swish", .forward = forward, .backward = backward};
