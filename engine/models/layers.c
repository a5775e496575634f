#include "engine/models/layers.h"

#include "base/integers.h"
#include "base/text.h"
#include "engine/models/builder.h"

enum { MAX_OPS = 32, MAX_LAYERS = 4096, LONGEST_NAME = 100 };

// The keys that every layer has.
typedef struct {
    const char *name, *inputs[2];
} wiring;

typedef struct {
    sb_schema *schema;
    sb_graph *graph;
    const char *op_names[MAX_OPS + 1];
    int64_t unnamed[MAX_OPS]; // layers of each op so far; named ones do not count, so adding one renames no other
} reader;

const char *sb_layer_short_key(const char *op) {
    for (int i = 0; sb_layer_ops[i]; i++)
        if (sb_equal(sb_layer_ops[i]->name, op))
            return sb_layer_ops[i]->short_key;
    return NULL;
}

// Tensors are called LAYER.SUFFIX and listed with spaces, and a name may become part of a file's.
static sb_status check_name(const reader *self, const sb_node *node) {
    static const char *const reserved[] = {"loss", "batch", NULL};
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    const sb_yaml *at = sb_schema_place(node->origin, "name");
    if (node->name[strspn(node->name, allowed)] != '\0' || strlen(node->name) > LONGEST_NAME)
        return SB_FAIL_AT(at, node->path, "the name '%s' may have only letters, digits, _ and -, up to %d", node->name,
                          LONGEST_NAME);
    if (sb_graph_find(self->graph, node->name) >= 0 || sb_word_index(node->name, reserved) >= 0)
        return SB_FAIL_AT(at, node->path, "the name '%s' is taken", node->name);
    return SB_OK;
}

static sb_status connect(const reader *self, sb_node *node, const char *key, const char *name) {
    const sb_graph *graph = self->graph;
    int64_t index = node->input[node->input_count++] = sb_graph_find(graph, name);
    if (index >= 0 && index != SB_LABEL_NODE)
        return SB_OK;
    const char **names = sb_arena_allocate(self->schema->arena, graph->node_count, sizeof(char *));
    if (!names)
        return SB_NO_MEMORY;
    for (int64_t i = 0, count = 0; i < graph->node_count; i++)
        if (i != SB_LABEL_NODE)
            names[count++] = graph->nodes[i].name;
    return SB_FAIL_AT(sb_schema_place(node->origin, key),
                      sb_arena_format(self->schema->arena, "%s.%s", node->path, key),
                      "no earlier layer is called '%s'; %s", name, sb_suggest(name, names).text);
}

// Marks the entries from `first` as the node's, and gathers its arguments from them.
static void claim_entries(sb_schema *schema, sb_node *node, int64_t first) {
    node->arguments = sb_layer_arguments(schema, first);
    for (int64_t i = first; i < schema->resolved.count; i++)
        schema->resolved.items[i].owner = node->name;
}

static sb_status read_layer(reader *self, const sb_yaml *list, const char *path, int64_t index) {
    sb_arena *arena = self->schema->arena;
    sb_node node = {0};
    int choice;
    SB_TRY(sb_schema_variant(self->schema, list, path, index, self->op_names, &choice, &node.origin, &node.path));
    node.op = sb_layer_ops[choice];
    void *settings = sb_arena_allocate(arena, 1, node.op->settings_size);
    if (!settings)
        return SB_NO_MEMORY;
    node.settings = settings;

    const char *default_name = sb_arena_format(arena, "%s%lld", node.op->name, (long long)self->unnamed[choice] + 1);
    const char *previous = self->graph->nodes[index == 0 ? SB_INPUT_NODE : self->graph->node_count - 1].name;
    const sb_field wiring_fields[] = {
        {"name", SB_FIELD_TEXT, offsetof(wiring, name), .fallback = default_name, .role = SB_ROLE_NAME},
        {"input", SB_FIELD_TEXT, offsetof(wiring, inputs[0]), .fallback = sb_arena_format(arena, "'%s'", previous)},
        {node.op->second_key, SB_FIELD_TEXT, offsetof(wiring, inputs[1]), .fallback = NULL},
        {0},
    };
    wiring wires = {0};
    int64_t first_entry = self->schema->resolved.count;
    const sb_section sections[] = {{node.op->fields, settings, SB_ROLE_MODEL},
                                   {wiring_fields, &wires, SB_ROLE_CONNECTION}};
    SB_TRY(sb_schema_read(self->schema, node.origin, node.path, sections, SB_COUNT(sections)));
    node.name = wires.name;
    self->unnamed[choice] += sb_equal(node.name, default_name);

    SB_TRY(check_name(self, &node));
    SB_TRY(connect(self, &node, "input", wires.inputs[0]));
    if (node.op->second_key)
        SB_TRY(connect(self, &node, node.op->second_key, wires.inputs[1]));
    claim_entries(self->schema, &node, first_entry);
    return sb_graph_add(arena, self->graph, node);
}

static bool is_read(const sb_graph *graph, int64_t index) {
    for (int64_t later = index + 1; later < graph->node_count; later++)
        for (int i = 0; i < graph->nodes[later].input_count; i++)
            if (graph->nodes[later].input[i] == index)
                return true;
    return false;
}

sb_status sb_read_layers(sb_schema *schema, const sb_yaml *list, const char *path, sb_graph *graph) {
    SB_TRY(sb_schema_expect_list(list, path, "[flatten, {linear: 10}]"));
    if (list->count < 1 || list->count > MAX_LAYERS)
        return SB_FAIL_AT(list, path, "a model has from 1 to %d layers, not %lld", MAX_LAYERS, (long long)list->count);
    reader self = {.schema = schema, .graph = graph};
    for (int i = 0; i < MAX_OPS && sb_layer_ops[i]; i++)
        self.op_names[i] = sb_layer_ops[i]->name;

    SB_TRY(sb_graph_start(schema->arena, graph));
    for (int64_t i = 0; i < list->count; i++)
        SB_TRY(read_layer(&self, list, path, i));
    sb_node *last = &graph->nodes[graph->node_count - 1];
    last->is_head = true;
    SB_TRY(sb_graph_add(schema->arena, graph,
                        (sb_node){.op = &sb_cross_entropy_op,
                                  .name = "loss",
                                  .arguments = "",
                                  .input_count = 2,
                                  .input = {graph->node_count - 1, SB_LABEL_NODE},
                                  .origin = last->origin,
                                  .path = last->path}));

    for (int64_t i = SB_FIRST_LAYER; i < graph->node_count - 1; i++)
        if (!is_read(graph, i))
            return SB_FAIL_AT(graph->nodes[i].origin, graph->nodes[i].path,
                              "no layer reads '%s'; name it as a later layer's input, or remove it",
                              graph->nodes[i].name);
    return sb_arena_status(schema->arena);
}
