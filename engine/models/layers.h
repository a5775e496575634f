// A model that the config spells out as a list of layers.
#pragma once

#include "engine/graph/graph.h"

// For sb_schema_expand_variants.
const char *sb_layer_short_key(const char *op);

// Reads the expanded list at `path` into a new graph, and ends it with the loss.
sb_status sb_read_layers(sb_schema *schema, const sb_yaml *list, const char *path, sb_graph *graph) SB_MUST_USE;
