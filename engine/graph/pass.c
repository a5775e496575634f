#include "engine/graph/pass.h"

#include <string.h>

static sb_shape with_samples(int64_t samples, const sb_shape *sample) {
    sb_shape shape = {.rank = sample->rank + 1, .size = {samples}};
    for (int axis = 0; axis < sample->rank; axis++)
        shape.size[axis + 1] = sample->size[axis];
    return shape;
}

sb_value sb_source_value(const sb_graph *graph, int64_t node, int64_t samples) {
    bool images = node == SB_INPUT_NODE;
    return sb_in_region(images ? SB_REGION_IMAGES : SB_REGION_LABELS, 0, images || graph->detector ? SB_F32 : SB_I32,
                        with_samples(samples, &graph->nodes[node].shape), graph->nodes[node].name);
}

// A shard's canvas is the top left corner of the batch's.
static sb_value source_of(const sb_graph *graph, int64_t node, const sb_pass_kind *kind) {
    sb_value source = sb_source_value(graph, node, kind->samples > 0 ? kind->samples : kind->batch_samples);
    if (node != SB_INPUT_NODE || kind->canvas[0] == 0)
        return source;
    sb_shape whole = source.tensor.shape;
    memcpy(whole.size + 1, kind->batch_canvas, sizeof kind->batch_canvas);
    source = sb_reshaped(source, whole);
    memcpy(source.tensor.shape.size + 1, kind->canvas, sizeof kind->canvas);
    return source;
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

// The node that ran a shared weight last writes its gradient, and each earlier one adds its own to that.
static void write_shared_backward(sb_layer *layer) {
    sb_program *program = layer->program;
    const sb_node *node = layer->node;
    sb_value *own = layer->parameter_gradient;
    for (int i = 0; i < node->parameter_count; i++)
        if (sb_learns(layer, i))
            own[i] = sb_new_value(program, SB_F32, node->parameters[i].shape);
    node->op->backward(layer);
    for (int i = 0; i < node->parameter_count; i++) {
        const char *short_name = node->parameters[i].name + strlen(node->module) + 1;
        if (sb_learns(layer, i))
            own[i] = sb_layer_extra(layer, sb_arena_format(&program->arena, "%s_grad", short_name), own[i]);
    }
    for (int i = 0; i < node->parameter_count; i++) {
        if (!sb_learns(layer, i))
            continue;
        sb_value sum = sb_parameter_gradient(&node->parameters[i]);
        sum.name = sb_arena_format(&program->arena, "%s.grad", node->parameters[i].name);
        sb_begin_op(program, SB_PHASE_BACKWARD, "accumulate", node->parameters[i].name, "");
        sb_map_into(program, SB_FORMULA_add, SB_LIST(sum, own[i]), NULL, SB_LIST(sum));
        sb_name_output(program, sum, sum.name, SB_PART_NONE);
    }
}

static void write_backward(sb_layer *layers, int64_t index) {
    sb_layer *layer = &layers[index];
    const sb_node *node = layer->node;
    sb_begin_op(layer->program, SB_PHASE_BACKWARD, node->op->name, node->name, node->arguments);
    if (node->is_run_again) {
        write_shared_backward(layer);
    } else {
        node->op->backward(layer);
        for (int i = 0; i < node->parameter_count; i++)
            if (sb_learns(layer, i))
                name_with_suffix(layer->program, node->parameters[i].name, "grad", layer->parameter_gradient[i]);
    }
    for (int i = 0; i < node->input_count; i++)
        if (layer->wants_gradient[i])
            add_gradient(&layers[node->input[i]], layer->in_gradient[i]);
}

static void keep_loss(const sb_graph *graph, const sb_layer *loss, sb_pass *pass) {
    pass->loss = loss->out;
    sb_keep_result(&pass->program, pass->loss);
    if (graph->detector)
        return;
    pass->sample_losses = loss->saved[0];
    pass->scores = loss->in[0];
    sb_keep_result(&pass->program, pass->sample_losses);
    sb_keep_result(&pass->program, pass->scores);
}

static void keep_results(const sb_layer *layers, int64_t count, sb_pass *pass) {
    pass->results = sb_arena_allocate(&pass->program.arena, count, sizeof *pass->results);
    for (int64_t i = 0; pass->results && i < count; i++) {
        pass->results[i] = layers[i].out;
        if (layers[i].node->is_result)
            sb_keep_result(&pass->program, layers[i].out);
    }
}

static void write_layers(const sb_graph *graph, const sb_node *nodes, sb_layer *layers, sb_pass *pass) {
    int64_t end = graph->node_count;
    while (graph->detector && !pass->kind.training && !nodes[end - 1].is_result)
        end--;
    for (int64_t i = 0; i < end; i++) {
        layers[i] = (sb_layer){.program = &pass->program, .node = &nodes[i], .kind = &pass->kind};
        if (i < SB_FIRST_LAYER)
            layers[i].out = source_of(graph, i, &pass->kind);
        else
            write_forward(graph, layers, i);
    }
    if (end < graph->node_count)
        keep_results(layers, end, pass);
    else
        keep_loss(graph, &layers[end - 1], pass);
    for (int64_t i = end - 1; pass->kind.training && i >= SB_FIRST_LAYER; i--)
        if (nodes[i].has_gradient && nodes[i].op->backward)
            write_backward(layers, i);
}

static sb_status resize(sb_arena *arena, const sb_graph *graph, const sb_pass_kind *kind, const sb_node **resized) {
    sb_node *nodes = sb_arena_allocate(arena, graph->node_count, sizeof *nodes);
    if (!nodes)
        return SB_NO_MEMORY;
    *resized = memcpy(nodes, graph->nodes, (size_t)graph->node_count * sizeof *nodes);
    SB_TRY(sb_resize_nodes(nodes, graph->node_count, kind->canvas));
    for (const sb_node *node = nodes; kind->training && node < nodes + graph->node_count; node++)
        if (kind->samples < node->fewest_samples)
            return SB_FAIL_AT(node->origin, node->path,
                              "one sample of %lldx%lld leaves it a single value; use larger images, or fewer shards",
                              (long long)kind->canvas[0], (long long)kind->canvas[1]);
    return SB_OK;
}

static void write_batch(const sb_graph *graph, sb_pass *pass) {
    sb_begin_op(&pass->program, SB_PHASE_DATA, "load", "batch", "");
    for (int64_t node = 0; node < SB_FIRST_LAYER; node++) {
        sb_value source = source_of(graph, node, &pass->kind);
        sb_name_output(&pass->program, source, source.name, SB_PART_INPUTS);
    }
}

static sb_status write_shard(sb_arena *scratch, const sb_graph *graph, sb_pass *pass) {
    const sb_node *nodes = graph->nodes;
    if (pass->kind.canvas[0] > 0)
        SB_TRY(resize(scratch, graph, &pass->kind, &nodes));
    sb_layer *layers = sb_arena_allocate(scratch, graph->node_count, sizeof *layers);
    if (!layers)
        return SB_NO_MEMORY;
    write_layers(graph, nodes, layers, pass);
    return SB_OK;
}

sb_status sb_write_pass(const sb_graph *graph, sb_pass *pass) {
    sb_arena scratch = {0};
    sb_status status = SB_OK;
    if (pass->kind.samples == 0)
        write_batch(graph, pass);
    else
        status = write_shard(&scratch, graph, pass);
    sb_arena_release(&scratch);
    return status == SB_OK ? sb_arena_status(&pass->program.arena) : status;
}
