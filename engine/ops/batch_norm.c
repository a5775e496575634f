// Batch norm over every axis but the channels, with the statistics of the shard; and its frozen form, whose
// statistics, weight and bias never change.
#include "engine/ops/ops.h"

enum { WEIGHT, BIAS, RUNNING_MEAN, RUNNING_VAR };
enum { MEAN, INVERSE_DEVIATION, SCALE };

typedef struct {
    double eps, momentum;
} settings;

static const sb_field fields[] = {
    {"eps", SB_FIELD_REAL, offsetof(settings, eps), "1e-5", .least = 0, .most = FLT_MAX, .above_least = true},
    {"momentum", SB_FIELD_REAL, offsetof(settings, momentum), "0.1", .least = 0, .most = 1},
    {0},
};

static const sb_field frozen_fields[] = {
    {"eps", SB_FIELD_REAL, offsetof(settings, eps), "1e-5", .least = 0, .most = FLT_MAX, .above_least = true},
    {0},
};

static sb_status build(sb_node *node, const sb_node *const *inputs) {
    static const char *const names[] = {"weight", "bias", "running_mean", "running_var"};
    (void)inputs;
    bool is_frozen = node->op == &sb_frozen_batch_norm_op;
    sb_shape channels = SB_SHAPE(node->shape.size[node->shape.rank - 1]);
    for (int i = WEIGHT; i <= RUNNING_VAR; i++)
        sb_declare(node, (sb_parameter){names[i],
                                        channels,
                                        is_frozen || i >= RUNNING_MEAN,
                                        is_frozen,
                                        {SB_START_CONSTANT, i == WEIGHT || i == RUNNING_VAR}});
    // One value has no variance.
    node->fewest_samples = !is_frozen && sb_shape_count(&node->shape) == channels.size[0] ? 2 : 1;
    return SB_OK;
}

static int64_t values_per_channel(const sb_layer *layer) {
    return sb_shape_count(&layer->in[0].tensor.shape) / layer->parameter[WEIGHT].tensor.shape.size[0];
}

static sb_value new_by_channel(const sb_layer *layer) {
    return sb_new_value(layer->program, SB_F32, layer->parameter[WEIGHT].tensor.shape);
}

// The variance is squares / count.
static void normalize(sb_layer *layer, sb_value mean, sb_value squares, int64_t count) {
    const settings *self = layer->node->settings;
    sb_value *saved = layer->saved;
    saved[INVERSE_DEVIATION] = new_by_channel(layer);
    saved[SCALE] = new_by_channel(layer);
    sb_map_into(layer->program, SB_FORMULA_norm_scale, SB_LIST(squares, layer->parameter[WEIGHT]),
                SB_CONSTANTS((float)count, (float)self->eps), SB_LIST(saved[INVERSE_DEVIATION], saved[SCALE]));
    sb_layer_output(layer, sb_map(layer->program, SB_FORMULA_norm_apply,
                                  SB_LIST(layer->in[0], mean, saved[SCALE], layer->parameter[BIAS]), NULL));
}

static void update_running(sb_layer *layer, sb_value running, sb_value sum, int64_t count) {
    const settings *self = layer->node->settings;
    sb_map_into(layer->program, SB_FORMULA_norm_average, SB_LIST(running, sum),
                SB_CONSTANTS((float)count, (float)self->momentum, (float)(1 - self->momentum)), SB_LIST(running));
    sb_name_output(layer->program, running, running.name, SB_PART_BUFFERS);
}

static void frozen_forward(sb_layer *layer) {
    normalize(layer, layer->parameter[RUNNING_MEAN], layer->parameter[RUNNING_VAR], 1);
    layer->saved[SCALE] = sb_layer_private(layer, "scale", layer->saved[SCALE]);
}

static void frozen_backward(sb_layer *layer) {
    sb_layer_gradient(
        layer, 0, sb_map(layer->program, SB_FORMULA_multiply, SB_LIST(layer->out_gradient, layer->saved[SCALE]), NULL));
    sb_note_input(layer->program, layer->parameter[WEIGHT]); // read by way of the scale
    sb_note_input(layer->program, layer->parameter[RUNNING_VAR]);
}

static void forward(sb_layer *layer) {
    if (!layer->kind->training) {
        frozen_forward(layer);
        return;
    }
    sb_program *program = layer->program;
    int64_t count = values_per_channel(layer);
    // Two passes: the mean of squares minus the squared mean would cancel away the variance of a shifted input.
    sb_value x = layer->in[0], sum = sb_reduce(program, SB_SUM, SB_FORMULA_copy, SB_LIST(x));
    sb_value mean = sb_map(program, SB_FORMULA_divide_by, SB_LIST(sum), SB_CONSTANTS((float)count));
    sb_value squares = sb_reduce(program, SB_SUM, SB_FORMULA_squared_distance, SB_LIST(x, mean));
    normalize(layer, mean, squares, count);
    layer->saved[MEAN] = sb_layer_extra(layer, "mean", mean);
    layer->saved[INVERSE_DEVIATION] = sb_layer_extra(layer, "invstd", layer->saved[INVERSE_DEVIATION]);
    layer->saved[SCALE] = sb_layer_private(layer, "scale", layer->saved[SCALE]);
    if (layer->kind->keeps_statistics) {
        update_running(layer, layer->parameter[RUNNING_MEAN], sum, count);
        update_running(layer, layer->parameter[RUNNING_VAR], squares, count - 1);
    }
}

// The input's gradient needs these sums even where the parameter is frozen.
static sb_value place_for_gradient(const sb_layer *layer, int parameter) {
    return sb_learns(layer, parameter) ? layer->parameter_gradient[parameter] : new_by_channel(layer);
}

static void backward(sb_layer *layer) {
    sb_program *program = layer->program;
    const sb_value *saved = layer->saved;
    sb_value x = layer->in[0], dy = layer->out_gradient, sum = place_for_gradient(layer, BIAS);
    sb_value dot = new_by_channel(layer), offset = new_by_channel(layer), slope = new_by_channel(layer);
    sb_reduce_into(program, SB_SUM, SB_FORMULA_norm_gradient_terms, SB_LIST(dy, x, saved[MEAN]), SB_LIST(sum, dot));
    sb_map_into(program, SB_FORMULA_norm_gradient_factors, SB_LIST(sum, dot, saved[INVERSE_DEVIATION]),
                SB_CONSTANTS((float)values_per_channel(layer)),
                SB_LIST(place_for_gradient(layer, WEIGHT), offset, slope));
    sb_note_input(program, layer->parameter[WEIGHT]); // read by way of the scale
    if (layer->wants_gradient[0])
        sb_layer_gradient(
            layer, 0,
            sb_map(program, SB_FORMULA_norm_gradient, SB_LIST(dy, x, saved[MEAN], offset, slope, saved[SCALE]), NULL));
}

const sb_op sb_batch_norm_op = {"batch_norm",        fields, sizeof(settings), .build = build, .forward = forward,
                                .backward = backward};
const sb_op sb_frozen_batch_norm_op = {"frozen_batch_norm",       frozen_fields,
                                       sizeof(settings),          .build = build,
                                       .forward = frozen_forward, .backward = frozen_backward};
