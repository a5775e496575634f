#include "engine/graph/graph.h"

#include "base/integers.h"
#include "base/numbers.h"
#include "base/text.h"
#include "engine/graph/op.h"

// Far above any real model, and low enough that no product of sizes overflows.
static const double most_elements = 0x1p31;

sb_status sb_graph_start(sb_arena *arena, sb_graph *graph) {
    *graph = (sb_graph){0};
    SB_TRY(sb_graph_add(arena, graph, (sb_node){.name = "input"}));
    return sb_graph_add(arena, graph, (sb_node){.name = "labels"});
}

sb_status sb_graph_add(sb_arena *arena, sb_graph *graph, sb_node node) {
    if (!sb_arena_reserve(arena, &graph->nodes, &graph->node_capacity, graph->node_count + 1, sizeof node))
        return SB_NO_MEMORY;
    graph->nodes[graph->node_count++] = node;
    return SB_OK;
}

int64_t sb_graph_find(const sb_graph *graph, const char *name) {
    for (int64_t i = 0; i < graph->node_count; i++)
        if (sb_equal(graph->nodes[i].name, name))
            return i;
    return -1;
}

static sb_status check_size(const sb_node *node, const char *what, const sb_shape *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= (double)shape->size[axis];
    if (count < most_elements)
        return SB_OK;
    return SB_FAIL_AT(node->origin, node->path, "its %s would be %s, and the limit is 2^31 elements", what,
                      sb_shape_format(shape).text);
}

static sb_status place_parameter(sb_arena *arena, sb_graph *graph, sb_node *node, int index) {
    sb_parameter *parameter = &node->parameters[index];
    SB_TRY(check_size(node, parameter->name, &parameter->shape));
    parameter->alias = node->alias ? sb_arena_format(arena, "%s.%s", node->alias, parameter->name) : NULL;
    parameter->is_head = node->is_head;
    parameter->name = sb_arena_format(arena, "%s.%s", node->module ? node->module : node->name, parameter->name);
    if (node->start[index].kind != SB_START_UNSET)
        parameter->start = node->start[index];
    if (!parameter->is_buffer && (node->is_frozen || sb_patterns_pick(&graph->frozen, parameter->name)))
        parameter->is_buffer = parameter->is_frozen = true;
    int64_t *floats = parameter->is_buffer ? &graph->buffer_floats : &graph->weight_floats;
    parameter->offset = *floats;
    *floats += sb_round_up(sb_shape_count(&parameter->shape), SB_ALIGNMENT / SB_ELEMENT_BYTES);
    node->has_gradient |= !parameter->is_buffer;
    graph->parameters[graph->parameter_count++] = parameter;
    return sb_arena_status(arena);
}

static sb_status shape_node(const sb_node *nodes, sb_node *node) {
    const sb_node *inputs[2] = {0};
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = &nodes[node->input[i]];
    node->shape = nodes[node->input[0]].shape;
    if (node->op->build)
        SB_TRY(node->op->build(node, inputs));
    return check_size(node, "output for one sample", &node->shape);
}

sb_status sb_resize_nodes(sb_node *nodes, int64_t count, const int64_t canvas[2]) {
    memcpy(nodes[SB_INPUT_NODE].shape.size, canvas, 2 * sizeof *canvas);
    for (sb_node *node = nodes + SB_FIRST_LAYER; node < nodes + count; node++) {
        sb_node fresh = *node;
        fresh.parameter_count = 0;
        SB_TRY(shape_node(nodes, &fresh));
        node->shape = fresh.shape;
        node->fewest_samples = fresh.fewest_samples;
    }
    return SB_OK;
}

// From the last node of its module, if there is one.
static bool borrow_parameters(sb_graph *graph, sb_node *node) {
    for (sb_node *earlier = node - 1; node->module && earlier >= graph->nodes; earlier--) {
        if (!earlier->module || !sb_equal(earlier->module, node->module))
            continue;
        earlier->is_run_again = true;
        memcpy(node->parameters, earlier->parameters, sizeof node->parameters);
        for (int i = 0; i < node->parameter_count; i++)
            node->has_gradient |= !node->parameters[i].is_buffer;
        return true;
    }
    return false;
}

static sb_status build_node(sb_arena *arena, sb_graph *graph, sb_node *node) {
    for (int i = 0; i < node->input_count; i++)
        node->has_gradient |= graph->nodes[node->input[i]].has_gradient;
    SB_TRY(shape_node(graph->nodes, node));
    if (node->op->draws)
        node->stream = sb_stream_open(graph->seed, node->name);
    if (borrow_parameters(graph, node))
        return SB_OK;
    for (int i = 0; i < node->parameter_count; i++)
        SB_TRY(place_parameter(arena, graph, node, i));
    return SB_OK;
}

sb_status sb_graph_weight_names(sb_arena *arena, const sb_graph *graph, bool frozen_too, const char ***names) {
    *names = sb_arena_allocate(arena, graph->parameter_count + 1, sizeof(char *));
    if (!*names)
        return SB_NO_MEMORY;
    for (int64_t i = 0, count = 0; i < graph->parameter_count; i++)
        if (!graph->parameters[i]->is_buffer || (frozen_too && graph->parameters[i]->is_frozen))
            (*names)[count++] = graph->parameters[i]->name;
    return SB_OK;
}

static sb_status check_weights(sb_arena *arena, const sb_graph *graph) {
    const sb_node *loss = &graph->nodes[graph->node_count - 1];
    const char **names;
    SB_TRY(sb_graph_weight_names(arena, graph, true, &names));
    if (!names[0] || (graph->weight_floats == 0 && graph->frozen.count == 0))
        return SB_FAIL_AT(loss->origin, loss->path, "the model has no weights to train; end it with 'linear'");
    SB_TRY(sb_check_patterns(&graph->frozen, names, "weight"));
    if (graph->weight_floats == 0)
        return SB_FAIL_AT(graph->frozen.items[0], graph->frozen.path, "this leaves no weight to train");
    return SB_OK;
}

sb_status sb_graph_build(sb_arena *arena, sb_graph *graph, sb_shape sample, uint64_t seed) {
    graph->seed = seed;
    graph->nodes[SB_INPUT_NODE].shape = sample;
    graph->parameters = sb_arena_allocate(arena, graph->node_count * SB_MAX_PARAMETERS, sizeof(sb_parameter *));
    if (!graph->parameters)
        return SB_NO_MEMORY;
    for (int64_t i = SB_FIRST_LAYER; i < graph->node_count; i++)
        SB_TRY(build_node(arena, graph, &graph->nodes[i]));
    return check_weights(arena, graph);
}

sb_value sb_parameter_value(const sb_parameter *parameter) {
    return sb_in_region(parameter->is_buffer ? SB_REGION_BUFFERS : SB_REGION_WEIGHTS, parameter->offset, SB_F32,
                        parameter->shape, parameter->name);
}

sb_value sb_parameter_gradient(const sb_parameter *parameter) {
    return sb_in_region(SB_REGION_GRADIENTS, parameter->offset, SB_F32, parameter->shape, NULL);
}

static bool is_drawn(const sb_parameter *parameter) {
    return parameter->start.kind == SB_START_UNIFORM || parameter->start.kind == SB_START_NORMAL;
}

static void begin_setup(sb_program *program, const sb_parameter *parameter, const char *op, const char *key) {
    sb_begin_op(program, SB_PHASE_SETUP, op, parameter->name,
                key ? sb_arena_format(&program->arena, "%s=%s", key, sb_format_real(parameter->start.value).text) : "");
}

static void write_start(sb_program *program, const sb_parameter *parameter, sb_stream stream) {
    sb_value value = sb_parameter_value(parameter);
    float number = (float)parameter->start.value;
    switch (parameter->start.kind) {
    case SB_START_LOADED: begin_setup(program, parameter, "load", NULL); break;
    case SB_START_UNIFORM:
        begin_setup(program, parameter, "uniform", "bound");
        sb_map_into(program, SB_FORMULA_stretch, SB_LIST(sb_draw(program, stream, parameter->shape, false)),
                    SB_CONSTANTS(-number, 2 * number), SB_LIST(value));
        break;
    case SB_START_NORMAL: {
        begin_setup(program, parameter, "normal", "deviation");
        int64_t count = sb_shape_count(&parameter->shape);
        sb_value first = sb_reshaped(sb_draw(program, stream, SB_SHAPE(2 * count), false), parameter->shape);
        sb_value second = first;
        second.offset += count;
        sb_map_into(program, SB_FORMULA_normal, SB_LIST(first, second), SB_CONSTANTS(number), SB_LIST(value));
        break;
    }
    default:
        begin_setup(program, parameter, "fill", "value");
        sb_map_into(program, SB_FORMULA_fill, SB_NO_VALUES, SB_CONSTANTS(number), SB_LIST(value));
    }
    // No update will bring a frozen parameter into the run digest, so this does.
    sb_name_output(program, value, parameter->name, parameter->is_frozen ? SB_PART_BUFFERS : SB_PART_NONE);
}

void sb_write_setup(const sb_graph *graph, sb_program *program) {
    for (int64_t i = 0; i < graph->parameter_count; i++) {
        sb_stream stream = {0};
        if (is_drawn(graph->parameters[i]))
            stream = sb_stream_open(graph->seed, graph->parameters[i]->name);
        write_start(program, graph->parameters[i], stream);
    }
}

void sb_graph_list_streams(const sb_graph *graph, sb_arena *arena, sb_entries *seeds) {
    const char *seed = sb_arena_format(arena, "%llu", (unsigned long long)graph->seed);
    for (int64_t i = 0; i < graph->parameter_count; i++)
        if (is_drawn(graph->parameters[i]))
            sb_entries_add(arena, seeds, (sb_entry){graph->parameters[i]->name, seed, "initial weights", NULL});
    for (int64_t i = SB_FIRST_LAYER; i < graph->node_count; i++)
        if (graph->nodes[i].op->draws)
            sb_entries_add(arena, seeds, (sb_entry){graph->nodes[i].name, seed, graph->nodes[i].op->name, NULL});
}
