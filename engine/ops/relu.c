#include "engine/ops/ops.h"

static void forward(sb_layer *layer) {
    sb_layer_output(layer, sb_map(layer->program, SB_FORMULA_relu, SB_LIST(layer->in[0]), NULL));
}

// From the output, so that the input can be freed.
static void backward(sb_layer *layer) {
    sb_layer_gradient(layer, 0,
                      sb_map(layer->program, SB_FORMULA_relu_gradient, SB_LIST(layer->out_gradient, layer->out), NULL));
}

const sb_op sb_relu_op = {"relu", .forward = forward, .backward = backward};
