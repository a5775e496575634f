#include "engine/ops/ops.h"

enum { WEIGHT, BIAS };

typedef struct {
    int64_t features;
    bool bias;
} settings;

static const sb_field fields[] = {
    {"features", SB_FIELD_INTEGER, offsetof(settings, features), NULL, .least = 1, .most = 1 << 24},
    {"bias", SB_FIELD_FLAG, offsetof(settings, bias), .fallback = "true"},
    {0},
};

static const sb_launch product = {.primitive = SB_PRODUCT};

static sb_status build(sb_node *node, const sb_node *const *inputs) {
    const settings *self = node->settings;
    SB_TRY(sb_expect_vector(node, inputs[0]));
    node->shape = SB_SHAPE(self->features);
    sb_declare_weight_and_bias(node, SB_SHAPE(self->features, inputs[0]->shape.size[0]), self->bias);
    return SB_OK;
}

static void forward(sb_layer *layer) {
    sb_value y = sb_new_output(layer), weight = layer->parameter[WEIGHT];
    sb_note_input(layer->program, weight);
    sb_emit(layer->program, &product, SB_LIST(layer->in[0], sb_transposed(weight), layer->parameter[BIAS]), SB_LIST(y));
    sb_layer_output(layer, y);
}

static void backward(sb_layer *layer) {
    sb_program *program = layer->program;
    sb_value dy = layer->out_gradient;
    if (sb_learns(layer, BIAS))
        sb_reduce_into(program, SB_SUM, SB_FORMULA_copy, SB_LIST(dy), SB_LIST(layer->parameter_gradient[BIAS]));
    if (layer->wants_gradient[0]) {
        sb_value dx = sb_new_like_input(layer);
        sb_emit(program, &product, SB_LIST(dy, layer->parameter[WEIGHT]), SB_LIST(dx));
        sb_layer_gradient(layer, 0, dx);
    }
    sb_note_input(program, dy);
    if (sb_learns(layer, WEIGHT))
        sb_emit(program, &product, SB_LIST(sb_transposed(dy), layer->in[0]),
                SB_LIST(layer->parameter_gradient[WEIGHT]));
}

const sb_op sb_linear_op = {
    "linear", fields, sizeof(settings), "features", .build = build, .forward = forward, .backward = backward};
