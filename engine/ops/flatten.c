// An image becomes a vector in PyTorch's order, (channel, row, column), so that the next layer's weights mean the same
// in both. That takes a copy, unless there is one channel or one pixel.
#include "engine/ops/ops.h"

static const int channels_first[] = {0, 3, 1, 2};

static sb_status build(sb_node *node, const sb_node *const *inputs) {
    node->shape = SB_SHAPE(sb_shape_count(&inputs[0]->shape));
    return SB_OK;
}

static sb_value in_flat_order(sb_value value) {
    return value.tensor.shape.rank == 4 ? sb_permuted(value, channels_first) : value;
}

static void forward(sb_layer *layer) {
    sb_value x = in_flat_order(layer->in[0]);
    if (!sb_is_dense(&x.tensor))
        x = sb_map(layer->program, SB_FORMULA_copy, SB_LIST(x), NULL);
    sb_layer_output(layer, sb_reshaped(x, SB_SHAPE(layer->kind->samples, layer->node->shape.size[0])));
}

static void backward(sb_layer *layer) {
    sb_value dx = sb_new_like_input(layer), target = in_flat_order(dx);
    sb_note_input(layer->program, layer->out_gradient);
    sb_map_into(layer->program, SB_FORMULA_copy, SB_LIST(sb_reshaped(layer->out_gradient, target.tensor.shape)), NULL,
                SB_LIST(target));
    sb_layer_gradient(layer, 0, dx);
}

const sb_op sb_flatten_op = {"flatten", .build = build, .forward = forward, .backward = backward};
