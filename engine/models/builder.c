#include "engine/models/builder.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/integers.h"
#include "base/text.h"

enum { LONGEST_SETTINGS = 512 };

const char *sb_layer_arguments(sb_schema *schema, int64_t first) {
    const char *text = "";
    for (int64_t i = first; i < schema->resolved.count; i++) {
        const sb_entry *entry = &schema->resolved.items[i];
        if (sb_equal(entry->role, SB_ROLE_MODEL))
            text = sb_arena_format(schema->arena, "%s%s%s=%s", text, *text ? " " : "", strrchr(entry->key, '.') + 1,
                                   entry->value);
    }
    return text;
}

// The settings go through the op's own table, which fills in its defaults and checks its limits.
static sb_status add_node(const sb_builder *builder, sb_node node, const char *text) {
    sb_schema schema = {.arena = builder->arena};
    void *settings = sb_arena_allocate(builder->arena, 1, node.op->settings_size);
    if (!settings)
        return SB_NO_MEMORY;
    sb_yaml *map;
    SB_TRY(sb_yaml_parse(builder->arena, SB_NAME(builder, "{%s}", text), builder->origin->source, &map));
    SB_TRY(sb_schema_read(&schema, map, node.name, &(sb_section){node.op->fields, settings, SB_ROLE_MODEL}, 1));
    node.settings = settings;
    node.arguments = sb_layer_arguments(&schema, 0);
    node.origin = builder->origin;
    node.path = SB_NAME(builder, "%s (%s)", builder->path, node.name);
    node.is_frozen = builder->freezes;
    SB_TRY(sb_graph_add(builder->arena, builder->graph, node));
    return sb_arena_status(builder->arena);
}

static int64_t add(sb_builder *builder, sb_node node, const char *text) {
    if (builder->status == SB_OK)
        builder->status = add_node(builder, node, text);
    return builder->graph->node_count - 1;
}

int64_t sb_add_layer(sb_builder *builder, const sb_op *op, const char *name, int64_t input, const char *format, ...) {
    char text[LONGEST_SETTINGS];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return add(builder, (sb_node){op, name, .input_count = 1, .input = {input}}, text);
}

int64_t sb_add_plain(sb_builder *builder, const sb_op *op, const char *name, int64_t input) {
    return add(builder, (sb_node){op, name, .input_count = 1, .input = {input}}, "");
}

int64_t sb_add_pair(sb_builder *builder, const sb_op *op, const char *name, int64_t first, int64_t second) {
    return add(builder, (sb_node){op, name, .input_count = 2, .input = {first, second}}, "");
}

int64_t sb_start_with(sb_builder *builder, int64_t node, sb_start weight, sb_start bias) {
    sb_node_at(builder, node)->start[0] = weight;
    sb_node_at(builder, node)->start[1] = bias;
    return node;
}

int64_t sb_add_conv(sb_builder *builder, const char *name, int64_t input, sb_conv_shape shape) {
    int64_t node =
        sb_add_layer(builder, &sb_conv_op, name, input,
                     "channels: %lld, kernel: %lld, stride: %lld, padding: %lld, groups: %lld, bias: %s",
                     (long long)shape.channels, (long long)shape.kernel, (long long)shape.stride,
                     (long long)shape.kernel / 2, (long long)sb_max(shape.groups, 1), shape.bias ? "true" : "false");
    double fan_out = (double)(shape.channels * shape.kernel * shape.kernel);
    return sb_start_with(builder, node, (sb_start){SB_START_NORMAL, sqrt(2 / fan_out)}, (sb_start){SB_START_CONSTANT});
}
