// A model: layers in the order in which they run, and their parameters. It holds no values, and no batch size.
#pragma once

#include "engine/graph/patterns.h"
#include "engine/graph/program.h"

enum { SB_MAX_PARAMETERS = 4, SB_MAX_SAVED = 4 };
enum { SB_INPUT_NODE, SB_LABEL_NODE, SB_FIRST_LAYER };

// A parameter's first values. Those that are drawn have its name as their stream.
typedef struct {
    enum {
        SB_START_UNSET,    // a parameter's is zero, and a node's leaves it to the op
        SB_START_CONSTANT, // `value` everywhere
        SB_START_UNIFORM,  // from [-value, value)
        SB_START_NORMAL,   // round 0, with `value` as the standard deviation
        SB_START_LOADED,   // from a file, before the set-up runs
    } kind;
    double value;
} sb_start;

typedef struct {
    const char *name; // "conv1.weight"
    sb_shape shape;
    bool is_buffer; // no gradient reaches it, and it lives in SB_REGION_BUFFERS: running statistics, frozen weights
    bool is_frozen; // a buffer that keeps its first values
    sb_start start;
    const char *alias; // as its node's, or NULL
    bool is_head;      // as its node's
    int64_t offset;    // in its region; a weight's gradient has the same one
} sb_parameter;

typedef struct sb_op sb_op;

typedef struct {
    const sb_op *op; // NULL for the input and the labels
    const char *name;
    const void *settings;  // the op's own struct
    const char *arguments; // the same, as text for the record
    int input_count;
    int64_t input[2];      // earlier nodes
    const sb_yaml *origin; // for errors
    const char *path;
    sb_start start[SB_MAX_PARAMETERS]; // in place of the op's own
    bool is_frozen;                    // none of its weights learns
    const char *alias;                 // its name in another library's files of weights, or NULL
    bool is_head;                      // its outputs go by the number of classes
    const char *module;                // if set, names the parameters, which the nodes of one module share
    bool is_result;                    // an evaluation is run for its output, and not for the loss

    // Filled in by sb_graph_build.
    sb_shape shape; // of one sample's output
    sb_parameter parameters[SB_MAX_PARAMETERS];
    int parameter_count;
    int64_t fewest_samples; // in a shard, when training
    bool has_gradient;
    bool is_run_again; // a later node shares its parameters
    sb_stream stream;  // named after the node, if its op draws
} sb_node;

typedef struct {
    sb_node *nodes; // the loss comes last
    int64_t node_count, node_capacity;
    const struct sb_detector *detector; // NULL for a classifier
    sb_patterns frozen;                 // further weights that do not learn
    const char *trunk_prefix;  // if set, a classifier's file of weights may fill the layers whose names start so
    const char *alias_warning; // if set, to be told when a file has the aliases

    // Filled in by sb_graph_build.
    uint64_t seed;
    sb_parameter **parameters;
    int64_t parameter_count;
    int64_t weight_floats, buffer_floats; // the sizes of the regions
} sb_graph;

// A new graph has the input and the labels. All of a graph lives in the arena.
sb_status sb_graph_start(sb_arena *arena, sb_graph *graph) SB_MUST_USE;
sb_status sb_graph_add(sb_arena *arena, sb_graph *graph, sb_node node) SB_MUST_USE;
int64_t sb_graph_find(const sb_graph *graph, const char *name); // -1 if there is none
// Works out every shape and parameter from the shape of one sample. What does not fit is blamed on its layer.
sb_status sb_graph_build(sb_arena *arena, sb_graph *graph, sb_shape sample, uint64_t seed) SB_MUST_USE;
// Gives a copy of a built graph's nodes the shapes that images of those rows and columns lead to.
sb_status sb_resize_nodes(sb_node *nodes, int64_t count, const int64_t canvas[2]) SB_MUST_USE;

// The names of the weights that learn, and with `frozen_too` of all that is frozen. They end with NULL.
sb_status sb_graph_weight_names(sb_arena *arena, const sb_graph *graph, bool frozen_too, const char ***names)
    SB_MUST_USE;

sb_value sb_parameter_value(const sb_parameter *parameter);
// Of a weight; it has no name.
sb_value sb_parameter_gradient(const sb_parameter *parameter);

// Writes the program that gives each parameter its first value.
void sb_write_setup(const sb_graph *graph, sb_program *program);
// Adds the streams that the graph draws from.
void sb_graph_list_streams(const sb_graph *graph, sb_arena *arena, sb_entries *seeds);
