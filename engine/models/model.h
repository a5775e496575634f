// The config's `model`: a list of layers, or a type whose layers are written once the data is known. All of it lives in
// the config's arena.
#pragma once

#include "engine/data/dataset.h"
#include "engine/models/builder.h"

typedef struct sb_model sb_model;

typedef struct {
    const char *name; // as `model.type` gives it
    const sb_field *fields;
    size_t settings_size;
    // Adds the layers and then the loss.
    sb_status (*write)(sb_builder *builder, const sb_model *model, const sb_dataset *dataset);
    int variant; // tells apart the types that share a `write`
    bool detects;
    // Sets the defaults that depend on other keys, in the settings and on the record. May be NULL.
    void (*fill_in)(sb_schema *schema, const sb_model *model, void *settings);
} sb_model_type;

struct sb_model {
    const sb_model_type *type; // NULL for a list of layers
    const void *settings;      // the type's own struct
    const sb_yaml *origin;
    const char *weights; // the file to start from, or NULL
    int64_t classes;     // of a type; the data's once it is built, unless the config says
};

// A list of layers is in the graph after this, and a type's only after sb_build_model.
sb_status sb_read_model(sb_schema *schema, const sb_yaml *map, sb_model *model, sb_graph *graph) SB_MUST_USE;
// Completes the graph, and builds it.
sb_status sb_build_model(sb_arena *arena, sb_model *model, const sb_dataset *dataset, uint64_t seed, sb_graph *graph)
    SB_MUST_USE;
