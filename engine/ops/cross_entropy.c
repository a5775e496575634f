// Softmax cross-entropy, averaged over the samples.
#include "engine/ops/ops.h"

enum { SAMPLE_LOSSES, LARGEST, EXP_SUM };

static sb_status build(sb_node *node, const sb_node *const *inputs) {
    if (inputs[0]->shape.rank != 1)
        return SB_FAIL_AT(
            node->origin, node->path,
            "the model must end with a score for each class, as from 'flatten' and then 'linear'; its last "
            "layer, '%s', gives %s",
            inputs[0]->name, sb_shape_format(&inputs[0]->shape).text);
    node->shape = SB_SCALAR;
    return SB_OK;
}

static sb_value as_column(sb_value by_sample) {
    return sb_reshaped(by_sample, SB_SHAPE(by_sample.tensor.shape.size[0], 1));
}

static void forward(sb_layer *layer) {
    sb_program *program = layer->program;
    sb_value *saved = layer->saved, by_class = sb_transposed(layer->in[0]), chosen = sb_new_output(layer);
    saved[LARGEST] = sb_reduce(program, SB_MAXIMUM, SB_FORMULA_copy, SB_LIST(by_class));
    saved[EXP_SUM] = sb_reduce(program, SB_SUM, SB_FORMULA_exp_difference, SB_LIST(by_class, saved[LARGEST]));
    sb_emit(program, &(sb_launch){.primitive = SB_GATHER}, SB_LIST(layer->in[0], as_column(layer->in[1])),
            SB_LIST(as_column(chosen)));
    sb_value losses = sb_map(program, SB_FORMULA_cross_entropy, SB_LIST(chosen, saved[LARGEST], saved[EXP_SUM]), NULL);

    sb_value sum = sb_new_value(program, SB_F32, SB_SCALAR);
    sb_reduce_into(program, SB_SUM, SB_FORMULA_copy, SB_LIST(losses), SB_LIST(sum));
    sb_layer_output(layer,
                    sb_map(program, SB_FORMULA_divide_by, SB_LIST(sum), SB_CONSTANTS((float)layer->kind->samples)));
    saved[SAMPLE_LOSSES] = losses;
    saved[LARGEST] = sb_layer_private(layer, "largest", saved[LARGEST]);
    saved[EXP_SUM] = sb_layer_private(layer, "exp_sum", saved[EXP_SUM]);
}

// Dividing by the whole batch's samples is what weights each shard's gradient by its share.
static void backward(sb_layer *layer) {
    sb_program *program = layer->program;
    sb_value ones = sb_new_output(layer), is_label = sb_new_like_input(layer);
    sb_note_input(program, layer->in[0]);
    sb_note_input(program, layer->in[1]);
    sb_map_into(program, SB_FORMULA_fill, SB_NO_VALUES, SB_CONSTANTS(1), SB_LIST(ones));
    sb_emit(program, &(sb_launch){.primitive = SB_GATHER_GRADIENT}, SB_LIST(as_column(ones), as_column(layer->in[1])),
            SB_LIST(is_label));
    sb_layer_gradient(
        layer, 0,
        sb_map(program, SB_FORMULA_cross_entropy_gradient,
               SB_LIST(layer->in[0], as_column(layer->saved[LARGEST]), as_column(layer->saved[EXP_SUM]), is_label),
               SB_CONSTANTS((float)layer->kind->batch_samples)));
}

const sb_op sb_cross_entropy_op = {"cross_entropy", .build = build, .forward = forward, .backward = backward};
