#include "engine/graph/pass.h"

static sb_shape with_samples(int64_t samples, const sb_shape *sample) {
    sb_shape shape = {.rank = sample->rank + 1, .size = {samples}};
    for (int axis = 0; axis < sample->rank; axis++)
        shape.size[axis + 1] = sample->size[axis];
    return shape;
}

sb_value sb_source_value(const sb_graph *graph, int64_t node, int64_t samples) {
    bool images = node == SB_INPUT_NODE;
    return sb_in_region(images ? SB_REGION_IMAGES : SB_REGION_LABELS, 0, images ? SB_F32 : SB_I32,
                        with_samples(samples, &graph->nodes[node].shape), graph->nodes[node].name);
}

sb_value sb_new_output(const sb_layer *layer) {
    return sb_new_value(layer->program, SB_F32, with_samples(layer->kind->samples, &layer->node->shape));
}

sb_value sb_new_like_input(const sb_layer *layer) {
    return sb_new_value(layer->program, SB_F32, layer->in[0].tensor.shape);
}

static sb_value name_with_suffix(sb_program *program, const char *name, const char *suffix, sb_value value) {
    return sb_name_output(program, value, sb_arena_format(&program->arena, "%s.%s", name, suffix), SB_PART_NONE);
}

void sb_layer_output(sb_layer *layer, sb_value value) {
    layer->out = sb_name_output(layer->program, value, layer->node->name, SB_PART_NONE);
}

sb_value sb_layer_extra(sb_layer *layer, const char *suffix, sb_value value) {
    return name_with_suffix(layer->program, layer->node->name, suffix, value);
}

sb_value sb_layer_private(sb_layer *layer, const char *suffix, sb_value value) {
    value.name = sb_arena_format(&layer->program->arena, "%s.%s", layer->node->name, suffix);
    value.off_record = true;
    return value;
}

void sb_layer_gradient(sb_layer *layer, int input, sb_value value) {
    layer->in_gradient[input] = value.name ? value : sb_layer_extra(layer, input ? "second_grad" : "input_grad", value);
}

static void write_forward(const sb_graph *graph, sb_layer *layers, int64_t index) {
    sb_layer *layer = &layers[index];
    const sb_node *node = layer->node;
    sb_begin_op(layer->program, layer->kind->training ? SB_PHASE_FORWARD : SB_PHASE_EVALUATION, node->op->name,
                node->name, node->arguments);
    for (int i = 0; i < node->input_count; i++) {
        layer->in[i] = layers[node->input[i]].out;
        layer->wants_gradient[i] = graph->nodes[node->input[i]].has_gradient;
        sb_note_input(layer->program, layer->in[i]);
    }
    for (int i = 0; i < node->parameter_count; i++) {
        layer->parameter[i] = sb_parameter_value(&node->parameters[i]);
        layer->parameter_gradient[i] = sb_parameter_gradient(&node->parameters[i]);
    }
    node->op->forward(layer);
}

// Consumers come in reverse graph order, and their gradients are added in that order.
static void add_gradient(sb_layer *producer, sb_value gradient) {
    if (!producer->out_gradient.name) {
        producer->out_gradient = gradient;
        return;
    }
    sb_program *program = producer->program;
    sb_begin_op(program, SB_PHASE_BACKWARD, "accumulate", producer->node->name, "");
    sb_value sum = sb_map(program, SB_FORMULA_add, SB_LIST(producer->out_gradient, gradient), NULL);
    producer->out_gradient = sb_layer_extra(producer, "output_grad", sum);
}

static void write_backward(sb_layer *layers, int64_t index) {
    sb_layer *layer = &layers[index];
    const sb_node *node = layer->node;
    sb_begin_op(layer->program, SB_PHASE_BACKWARD, node->op->name, node->name, node->arguments);
    node->op->backward(layer);
    for (int i = 0; i < node->parameter_count; i++)
        if (!node->parameters[i].is_buffer)
            name_with_suffix(layer->program, node->parameters[i].name, "grad", layer->parameter_gradient[i]);
    for (int i = 0; i < node->input_count; i++)
        if (layer->wants_gradient[i])
            add_gradient(&layers[node->input[i]], layer->in_gradient[i]);
}

sb_status sb_write_pass(const sb_graph *graph, sb_pass *pass) {
    sb_layer *layers = sb_allocate(graph->node_count, sizeof *layers);
    if (!layers)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < graph->node_count; i++) {
        layers[i] = (sb_layer){.program = &pass->program, .node = &graph->nodes[i], .kind = &pass->kind};
        if (i < SB_FIRST_LAYER)
            layers[i].out = sb_source_value(graph, i, pass->kind.samples);
        else
            write_forward(graph, layers, i);
    }

    const sb_layer *loss = &layers[graph->node_count - 1];
    pass->loss = loss->out;
    pass->sample_losses = loss->saved[0];
    pass->scores = loss->in[0];
    sb_keep_result(&pass->program, pass->loss);
    sb_keep_result(&pass->program, pass->sample_losses);
    sb_keep_result(&pass->program, pass->scores);

    for (int64_t i = graph->node_count - 1; pass->kind.training && i >= SB_FIRST_LAYER; i--)
        if (graph->nodes[i].has_gradient)
            write_backward(layers, i);
    sb_free(layers);
    return sb_arena_status(&pass->program.arena);
}
