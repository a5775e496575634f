// Adds named layers to a graph from C. All that it makes lives in the arena.
//
// Adding cannot fail on the spot. The first failure is kept in `status`, and later calls do nothing.
#pragma once

#include "engine/ops/ops.h"

typedef struct {
    sb_arena *arena;
    sb_graph *graph;
    const sb_yaml *origin; // where errors point
    const char *path;
    bool freezes; // the weights of layers that are added while this is set do not learn
    sb_status status;
} sb_builder;

#define SB_NAME(builder, ...) sb_arena_format((builder)->arena, __VA_ARGS__)

// Each returns the new node, and takes a name that must outlive the graph. The format gives the op's settings as a
// config has them between braces: "channels: %d, kernel: 3".
int64_t sb_add_layer(sb_builder *builder, const sb_op *op, const char *name, int64_t input, const char *format, ...)
    SB_PRINTF(5, 6);
// With the op's default settings.
int64_t sb_add_plain(sb_builder *builder, const sb_op *op, const char *name, int64_t input);
int64_t sb_add_pair(sb_builder *builder, const sb_op *op, const char *name, int64_t first, int64_t second);

// Good until the next layer is added.
static inline sb_node *sb_node_at(const sb_builder *builder, int64_t node) {
    return &builder->graph->nodes[node];
}

// Sets how a node's weight and bias start. Returns the node.
int64_t sb_start_with(sb_builder *builder, int64_t node, sb_start weight, sb_start bias);

typedef struct {
    int64_t channels, kernel, stride;
    int64_t groups; // 0 stands for 1
    bool bias;
} sb_conv_shape;

// A convolution as torchvision's classifiers have it: padded by half its kernel, with a weight from Kaiming's normal
// distribution by fan-out, and any bias at zero.
int64_t sb_add_conv(sb_builder *builder, const char *name, int64_t input, sb_conv_shape shape);

// The "key=value" text of a layer whose settings are the entries from `first` that have SB_ROLE_MODEL.
const char *sb_layer_arguments(sb_schema *schema, int64_t first);
