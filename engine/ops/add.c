// The sum of the layer before and an earlier one: a residual connection.
#include "engine/ops/ops.h"

static sb_status build(sb_node *node, const sb_node *const *inputs) {
    if (sb_shape_equal(&inputs[0]->shape, &inputs[1]->shape))
        return SB_OK;
    return SB_FAIL_AT(node->origin, node->path, "cannot add '%s', which gives %s, and '%s', which gives %s",
                      inputs[0]->name, sb_shape_format(&inputs[0]->shape).text, inputs[1]->name,
                      sb_shape_format(&inputs[1]->shape).text);
}

static void forward(sb_layer *layer) {
    sb_layer_output(layer, sb_map(layer->program, SB_FORMULA_add, SB_LIST(layer->in[0], layer->in[1]), NULL));
}

static void backward(sb_layer *layer) {
    sb_layer_gradient(layer, 0, layer->out_gradient);
    sb_layer_gradient(layer, 1, layer->out_gradient);
}

const sb_op sb_add_op = {"add",          .short_key = "from", .second_key = "from",
                         .build = build, .forward = forward,  .backward = backward};
