// An earlier image, with each channel multiplied by that of the layer before: the end of a squeeze-and-excite block.
#include "engine/ops/ops.h"

enum { FACTORS, IMAGE };

static sb_status build(sb_node *node, const sb_node *const *inputs) {
    SB_TRY(sb_expect_image(node, inputs[IMAGE]));
    node->shape = inputs[IMAGE]->shape;
    const sb_shape *factors = &inputs[FACTORS]->shape;
    int64_t channels = node->shape.size[2];
    if (sb_shape_count(factors) == channels && factors->size[factors->rank - 1] == channels)
        return SB_OK;
    return SB_FAIL_AT(node->origin, node->path,
                      "needs one factor for each of the %lld channels of '%s', but '%s' gives %s", (long long)channels,
                      inputs[IMAGE]->name, inputs[FACTORS]->name, sb_shape_format(factors).text);
}

static sb_value multiply(sb_layer *layer, sb_value image) {
    sb_note_input(layer->program, layer->in[FACTORS]); // in its own shape
    sb_value factors =
        sb_reshaped(layer->in[FACTORS], SB_SHAPE(layer->kind->samples, 1, 1, image.tensor.shape.size[3]));
    return sb_map(layer->program, SB_FORMULA_multiply, SB_LIST(image, factors), NULL);
}

static void forward(sb_layer *layer) {
    sb_layer_output(layer, multiply(layer, layer->in[IMAGE]));
}

static void backward(sb_layer *layer) {
    static const int pixels_first[] = {1, 2, 0, 3};
    sb_value dy = layer->out_gradient, x = layer->in[IMAGE];
    sb_note_input(layer->program, dy);
    if (layer->wants_gradient[FACTORS]) {
        sb_value sums = sb_new_like_input(layer);
        sb_note_input(layer->program, x);
        sb_reduce_into(layer->program, SB_SUM, SB_FORMULA_multiply,
                       SB_LIST(sb_permuted(dy, pixels_first), sb_permuted(x, pixels_first)),
                       SB_LIST(sb_reshaped(sums, SB_SHAPE(layer->kind->samples, x.tensor.shape.size[3]))));
        sb_layer_gradient(layer, FACTORS, sums);
    }
    if (layer->wants_gradient[IMAGE])
        sb_layer_gradient(layer, IMAGE, multiply(layer, dy));
}

const sb_op sb_gate_op = {"gate",         .short_key = "from", .second_key = "from",
                          .build = build, .forward = forward,  .backward = backward};
