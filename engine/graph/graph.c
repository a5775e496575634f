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

static sb_status build_node(sb_arena *arena, sb_graph *graph, sb_node *node) {
    const sb_node *inputs[2] = {0};
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = &graph->nodes[node->input[i]];
        node->has_gradient |= inputs[i]->has_gradient;
    }
    node->shape = graph->nodes[node->input[0]].shape;
    if (node->op->build)
        SB_TRY(node->op->build(node, inputs));
    SB_TRY(check_size(node, "output for one sample", &node->shape));
    if (node->op->draws)
        SB_TRY(sb_stream_open(graph->seed, node->name, &node->stream));

    for (int i = 0; i < node->parameter_count; i++) {
        sb_parameter *parameter = &node->parameters[i];
        SB_TRY(check_size(node, parameter->name, &parameter->shape));
        int64_t *floats = parameter->is_buffer ? &graph->buffer_floats : &graph->weight_floats;
        parameter->name = sb_arena_format(arena, "%s.%s", node->name, parameter->name);
        parameter->offset = *floats;
        *floats += sb_round_up(sb_shape_count(&parameter->shape), SB_ALIGNMENT / SB_ELEMENT_BYTES);
        node->has_gradient |= !parameter->is_buffer;
        graph->parameters[graph->parameter_count++] = parameter;
    }
    return sb_arena_status(arena);
}

sb_status sb_graph_build(sb_arena *arena, sb_graph *graph, sb_shape sample, uint64_t seed) {
    graph->seed = seed;
    graph->nodes[SB_INPUT_NODE].shape = sample;
    graph->parameters = sb_arena_allocate(arena, graph->node_count * SB_MAX_PARAMETERS, sizeof(sb_parameter *));
    if (!graph->parameters)
        return SB_NO_MEMORY;
    for (int64_t i = SB_FIRST_LAYER; i < graph->node_count; i++)
        SB_TRY(build_node(arena, graph, &graph->nodes[i]));
    return SB_OK;
}

sb_value sb_parameter_value(const sb_parameter *parameter) {
    return sb_in_region(parameter->is_buffer ? SB_REGION_BUFFERS : SB_REGION_WEIGHTS, parameter->offset, SB_F32,
                        parameter->shape, parameter->name);
}

sb_value sb_parameter_gradient(const sb_parameter *parameter) {
    return sb_in_region(SB_REGION_GRADIENTS, parameter->offset, SB_F32, parameter->shape, NULL);
}

sb_status sb_write_setup(const sb_graph *graph, sb_program *program) {
    for (int64_t i = 0; i < graph->parameter_count; i++) {
        const sb_parameter *parameter = graph->parameters[i];
        sb_value value = sb_parameter_value(parameter);
        bool drawn = parameter->bound > 0;
        const char *arguments = sb_arena_format(&program->arena, "%s=%s", drawn ? "bound" : "value",
                                                sb_format_real(drawn ? parameter->bound : parameter->start).text);
        sb_begin_op(program, SB_PHASE_SETUP, drawn ? "uniform" : "fill", parameter->name, arguments);
        if (drawn) {
            sb_stream stream;
            SB_TRY(sb_stream_open(graph->seed, parameter->name, &stream));
            float bound = (float)parameter->bound;
            sb_map_into(program, SB_FORMULA_stretch, SB_LIST(sb_draw(program, stream, parameter->shape, false)),
                        SB_CONSTANTS(-bound, 2 * bound), SB_LIST(value));
        } else {
            sb_map_into(program, SB_FORMULA_fill, SB_NO_VALUES, SB_CONSTANTS((float)parameter->start), SB_LIST(value));
        }
        sb_name_output(program, value, parameter->name, SB_PART_NONE);
    }
    return SB_OK;
}

void sb_graph_list_streams(const sb_graph *graph, sb_arena *arena, sb_entries *seeds) {
    const char *seed = sb_arena_format(arena, "%llu", (unsigned long long)graph->seed);
    for (int64_t i = 0; i < graph->parameter_count; i++)
        if (graph->parameters[i]->bound > 0)
            sb_entries_add(arena, seeds, (sb_entry){graph->parameters[i]->name, seed, "initial weights", NULL});
    for (int64_t i = SB_FIRST_LAYER; i < graph->node_count; i++)
        if (graph->nodes[i].op->draws)
            sb_entries_add(arena, seeds, (sb_entry){graph->nodes[i].name, seed, graph->nodes[i].op->name, NULL});
}
