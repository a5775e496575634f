// Max pooling, average pooling, and the average of a whole image.
#include "engine/ops/ops.h"

enum { POSITIONS };

typedef struct {
    sb_geometry geometry;
    bool count_include_pad;
} settings;

static const sb_field avg_fields[] = {
    {"count_include_pad", SB_FIELD_FLAG, offsetof(settings, count_include_pad), .fallback = "true"},
    // Max pooling's fields are the rest of these.
    {"kernel", SB_FIELD_PAIR, offsetof(settings, geometry.size), NULL, .least = 1, .most = 1024},
    {"stride", SB_FIELD_PAIR, offsetof(settings, geometry.stride), "=kernel", .least = 1, .most = 1024},
    {"padding", SB_FIELD_PAIR, offsetof(settings, geometry.padding), "0", .least = 0, .most = 1024},
    {0},
};

// `sample` is the shape of one input.
static sb_launch window_of(const sb_node *node, const int64_t *sample, sb_primitive primitive) {
    sb_launch launch = {.primitive = primitive, .combine = SB_MEAN, .geometry = {{sample[0], sample[1]}, {1, 1}}};
    if (node->op != &sb_global_avg_pool_op) {
        const settings *self = node->settings;
        launch.geometry = self->geometry;
        launch.combine = node->op == &sb_max_pool_op ? SB_MAXIMUM : self->count_include_pad ? SB_MEAN : SB_MEAN_INSIDE;
    }
    launch.geometry.dilation[0] = launch.geometry.dilation[1] = 1;
    return launch;
}

static sb_status build(sb_node *node, const sb_node *const *inputs) {
    sb_geometry geometry = window_of(node, inputs[0]->shape.size, SB_WINDOW).geometry;
    SB_TRY(sb_fit_window(node, inputs[0], &geometry));
    if (2 * geometry.padding[0] > geometry.size[0] || 2 * geometry.padding[1] > geometry.size[1])
        return SB_FAIL_AT(sb_schema_place(node->origin, "padding"), node->path,
                          "padding must be at most half the kernel");
    return SB_OK;
}

static void forward(sb_layer *layer) {
    sb_launch launch = window_of(layer->node, layer->in[0].tensor.shape.size + 1, SB_WINDOW);
    sb_value y = sb_new_output(layer), positions = {0};
    if (launch.combine == SB_MAXIMUM)
        positions = sb_new_value(layer->program, SB_I32, y.tensor.shape);
    sb_emit(layer->program, &launch, SB_LIST(layer->in[0]), SB_LIST(y, positions));
    sb_layer_output(layer, y);
    if (launch.combine == SB_MAXIMUM)
        layer->saved[POSITIONS] = sb_layer_extra(layer, "indices", positions);
}

static void backward(sb_layer *layer) {
    sb_launch launch = window_of(layer->node, layer->in[0].tensor.shape.size + 1, SB_WINDOW_GRADIENT);
    sb_value dx = sb_new_like_input(layer);
    sb_emit(layer->program, &launch, SB_LIST(layer->out_gradient, layer->saved[POSITIONS]), SB_LIST(dx));
    sb_layer_gradient(layer, 0, dx);
}

const sb_op sb_max_pool_op = {"max_pool",     avg_fields + 1,     sizeof(settings),    "kernel",
                              .build = build, .forward = forward, .backward = backward};
const sb_op sb_avg_pool_op = {"avg_pool",     avg_fields,         sizeof(settings),    "kernel",
                              .build = build, .forward = forward, .backward = backward};
const sb_op sb_global_avg_pool_op = {"global_avg_pool", .build = build, .forward = forward, .backward = backward};
