#include "engine/ops/ops.h"

enum { MASK };

typedef struct {
    double p;
} settings;

static const sb_field fields[] = {
    {"p", SB_FIELD_REAL, offsetof(settings, p), "0.5", .least = 0, .most = 1},
    {0},
};

static void forward(sb_layer *layer) {
    if (!layer->kind->training) {
        sb_layer_output(layer, layer->in[0]);
        return;
    }
    const settings *self = layer->node->settings;
    // The mask takes the place of the draws.
    sb_value y = sb_new_output(layer), mask = sb_draw(layer->program, layer->node->stream, y.tensor.shape, true);
    sb_map_into(layer->program, SB_FORMULA_dropout, SB_LIST(layer->in[0], mask),
                SB_CONSTANTS((float)self->p, self->p < 1 ? (float)(1 / (1 - self->p)) : 0), SB_LIST(y, mask));
    sb_layer_output(layer, y);
    layer->saved[MASK] = sb_layer_extra(layer, "mask", mask);
}

static void backward(sb_layer *layer) {
    sb_layer_gradient(
        layer, 0, sb_map(layer->program, SB_FORMULA_multiply, SB_LIST(layer->out_gradient, layer->saved[MASK]), NULL));
}

const sb_op sb_dropout_op = {"dropout",           fields, sizeof(settings), "p", .draws = true, .forward = forward,
                             .backward = backward};
