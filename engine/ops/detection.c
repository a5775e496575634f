#include "engine/ops/detection.h"

static sb_status build_targets(sb_node *node, const sb_node *const *inputs) {
    const sb_detector *detector = node->settings;
    const int64_t *canvas = inputs[0]->shape.size;
    node->shape = SB_SHAPE(sb_lay_anchors(&detector->anchors, canvas[0], canvas[1]).count, SB_TARGET_FLOATS);
    return SB_OK;
}

static void show_targets(sb_layer *layer) {
    const sb_node *node = layer->node;
    sb_shape shape = SB_SHAPE(layer->kind->samples, node->shape.size[0], SB_TARGET_FLOATS);
    sb_layer_output(layer, sb_in_region(SB_REGION_TARGETS, sb_first_target_float(node->settings), SB_F32, shape, NULL));
}

const sb_op sb_match_anchors_op = {"match_anchors", .build = build_targets, .forward = show_targets};

static sb_status build_loss(sb_node *node, const sb_node *const *inputs) {
    (void)inputs;
    node->shape = SB_SCALAR;
    return SB_OK;
}

static sb_level level_of(const sb_layer *layer) {
    const sb_anchor_loss *self = layer->node->settings;
    return sb_lay_anchors(&self->detector->anchors, layer->kind->canvas[0], layer->kind->canvas[1]).levels[self->level];
}

// The head's output, or its gradient, as [sample, anchor, class or offset].
static sb_value by_anchor(const sb_layer *layer, sb_value image) {
    int64_t samples = layer->kind->samples, anchors = level_of(layer).count;
    return sb_reshaped(image, SB_SHAPE(samples, anchors, sb_shape_count(&image.tensor.shape) / samples / anchors));
}

static sb_value target_field(const sb_layer *layer, size_t byte_offset, int64_t floats) {
    sb_level level = level_of(layer);
    sb_value field = layer->in[1];
    field.offset += level.first * SB_TARGET_FLOATS + (int64_t)(byte_offset / sizeof(float));
    field.tensor.shape = SB_SHAPE(layer->kind->samples, level.count, floats);
    return field;
}

// Writes a value for each element of the head's output. `samples` are those that the loss is a mean over.
static void apply(sb_layer *layer, bool is_gradient, int64_t samples, sb_value result) {
    const sb_anchor_loss *self = layer->node->settings;
    bool is_focal = layer->node->op == &sb_focal_loss_op;
    sb_value wanted = is_focal ? sb_in_region(SB_REGION_TARGETS, 0, SB_F32, SB_SHAPE(self->detector->classes), NULL)
                               : target_field(layer, offsetof(sb_target, offsets), SB_OFFSETS);
    sb_formula formula = is_focal ? (is_gradient ? SB_FORMULA_focal_gradient : SB_FORMULA_focal)
                                  : (is_gradient ? SB_FORMULA_smooth_l1_gradient : SB_FORMULA_smooth_l1);
    sb_note_input(layer->program, layer->in[0]); // in their own shapes
    sb_note_input(layer->program, layer->in[1]);
    sb_map_into(layer->program, formula,
                SB_LIST(by_anchor(layer, layer->in[0]), wanted, target_field(layer, offsetof(sb_target, label), 1),
                        target_field(layer, offsetof(sb_target, divisor), 1)),
                is_focal ? SB_CONSTANTS((float)samples, (float)self->alpha, (float)self->gamma)
                         : SB_CONSTANTS((float)samples, (float)self->beta),
                SB_LIST(by_anchor(layer, result)));
}

static void forward(sb_layer *layer) {
    sb_value terms = sb_new_like_input(layer), sum = sb_new_value(layer->program, SB_F32, SB_SCALAR);
    apply(layer, false, layer->kind->samples, terms);
    sb_reduce_into(layer->program, SB_SUM, SB_FORMULA_copy, SB_LIST(terms), SB_LIST(sum));
    sb_layer_output(layer, sum);
}

// Dividing by the whole batch's samples is what weights each shard's gradient by its share.
static void backward(sb_layer *layer) {
    sb_value gradient = sb_new_like_input(layer);
    apply(layer, true, layer->kind->batch_samples, gradient);
    sb_layer_gradient(layer, 0, gradient);
}

const sb_op sb_focal_loss_op = {"focal_loss", .build = build_loss, .forward = forward, .backward = backward};
const sb_op sb_smooth_l1_loss_op = {"smooth_l1_loss", .build = build_loss, .forward = forward, .backward = backward};

static void add_losses(sb_layer *layer) {
    sb_layer_output(layer, sb_map(layer->program, SB_FORMULA_add, SB_LIST(layer->in[0], layer->in[1]), NULL));
}

const sb_op sb_add_losses_op = {"add", .forward = add_losses};
