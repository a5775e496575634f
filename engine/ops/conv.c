#include "engine/ops/ops.h"

enum { WEIGHT, BIAS };

typedef struct {
    int64_t channels;
    sb_geometry geometry;
    bool bias;
} settings;

static const sb_field fields[] = {
    {"channels", SB_FIELD_INTEGER, offsetof(settings, channels), NULL, .least = 1, .most = 1 << 16},
    {"kernel", SB_FIELD_PAIR, offsetof(settings, geometry.size), NULL, .least = 1, .most = 1024},
    {"stride", SB_FIELD_PAIR, offsetof(settings, geometry.stride), "1", .least = 1, .most = 1024},
    {"padding", SB_FIELD_PAIR, offsetof(settings, geometry.padding), "0", .least = 0, .most = 1024},
    {"dilation", SB_FIELD_PAIR, offsetof(settings, geometry.dilation), "1", .least = 1, .most = 1024},
    {"groups", SB_FIELD_INTEGER, offsetof(settings, geometry.groups), "1", .least = 1, .most = 1 << 16},
    {"bias", SB_FIELD_FLAG, offsetof(settings, bias), .fallback = "true"},
    {0},
};

static sb_status build(sb_node *node, const sb_node *const *inputs) {
    const settings *self = node->settings;
    const sb_geometry *geometry = &self->geometry;
    SB_TRY(sb_fit_window(node, inputs[0], geometry));
    int64_t channels = inputs[0]->shape.size[2];
    if (channels % geometry->groups != 0 || self->channels % geometry->groups != 0)
        return SB_FAIL_AT(sb_schema_place(node->origin, "groups"), node->path,
                          "groups (%lld) must divide both the %lld channels that '%s' gives and this layer's %lld",
                          (long long)geometry->groups, (long long)channels, inputs[0]->name, (long long)self->channels);
    node->shape.size[2] = self->channels;
    sb_declare_weight_and_bias(
        node, SB_SHAPE(self->channels, geometry->size[0], geometry->size[1], channels / geometry->groups), self->bias);
    return SB_OK;
}

static void convolve(sb_layer *layer, sb_primitive primitive, const sb_values *inputs, sb_value output) {
    const settings *self = layer->node->settings;
    sb_emit(layer->program, &(sb_launch){.primitive = primitive, .geometry = self->geometry}, inputs, SB_LIST(output));
}

static void forward(sb_layer *layer) {
    sb_value y = sb_new_output(layer);
    convolve(layer, SB_CONVOLUTION, SB_LIST(layer->in[0], layer->parameter[WEIGHT], layer->parameter[BIAS]), y);
    sb_layer_output(layer, y);
}

static void backward(sb_layer *layer) {
    sb_value dy = layer->out_gradient;
    if (sb_learns(layer, BIAS))
        sb_reduce_into(layer->program, SB_SUM, SB_FORMULA_copy, SB_LIST(dy), SB_LIST(layer->parameter_gradient[BIAS]));
    if (sb_learns(layer, WEIGHT))
        convolve(layer, SB_CONVOLUTION_FILTER_GRADIENT, SB_LIST(dy, layer->in[0]), layer->parameter_gradient[WEIGHT]);
    if (layer->wants_gradient[0]) {
        sb_value dx = sb_new_like_input(layer);
        convolve(layer, SB_CONVOLUTION_INPUT_GRADIENT, SB_LIST(dy, layer->parameter[WEIGHT]), dx);
        sb_layer_gradient(layer, 0, dx);
    }
}

const sb_op sb_conv_op = {
    "conv", fields, sizeof(settings), "channels", .build = build, .forward = forward, .backward = backward};
