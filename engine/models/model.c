#include "engine/models/model.h"

#include "base/integers.h"
#include "engine/models/layers.h"
#include "engine/models/mobilenet.h"
#include "engine/models/resnet.h"
#include "engine/models/retinanet.h"

static const sb_model_type *const types[] = {
    &sb_resnet18,           &sb_resnet34,           &sb_resnet50,  &sb_resnet101,
    &sb_mobilenet_v3_small, &sb_mobilenet_v3_large, &sb_retinanet,
};

enum { OWN_SECTIONS = 3 };

// The parts that others read.
typedef struct {
    const char *type;
    sb_yaml *layers, *freeze;
} outline;

static const sb_field type_field[] = {{"type", SB_FIELD_TEXT, offsetof(outline, type), .fallback = NULL}, {0}};
static const sb_field layers_part[] = {{"layers", SB_FIELD_NESTED, offsetof(outline, layers), .fallback = NULL}, {0}};

static const sb_field classes_field[] = {
    {"classes", SB_FIELD_INTEGER, offsetof(sb_model, classes), "null", .least = 1, .most = 1 << 24},
    {0},
};

static const sb_field common_parts[] = {
    {"freeze", SB_FIELD_NESTED, offsetof(outline, freeze), .fallback = "null"},
    {0},
};

static const sb_field weights_field[] = {
    {"weights", SB_FIELD_PATH, offsetof(sb_model, weights), .fallback = "null"},
    {0},
};

// The type's or the list's sections, and those that all models have.
static sb_status read_keys(sb_schema *schema, const sb_section own[OWN_SECTIONS], outline *parts, sb_model *model) {
    const sb_section sections[] = {
        own[0], own[1], own[2], {common_parts, parts, NULL}, {weights_field, model, SB_ROLE_PLACEMENT}};
    SB_TRY(sb_schema_read(schema, model->origin, "model", sections, SB_COUNT(sections)));
    schema->resolved.count -= !model->weights; // on the list, "null" would be a file of that name
    return SB_OK;
}

static sb_status read_type(sb_schema *schema, const sb_yaml *map, outline *parts, sb_model *model) {
    const char *names[SB_COUNT(types) + 1] = {0};
    for (int i = 0; i < SB_COUNT(types); i++)
        names[i] = types[i]->name;
    int choice;
    SB_TRY(sb_schema_choose(schema, map, "model", "type", names, "", &choice));
    model->type = types[choice];
    SB_TRY(sb_schema_refuse(schema, map, "model", layers_part, model->type->name));
    void *settings = sb_arena_allocate(schema->arena, 1, model->type->settings_size);
    if (!settings)
        return SB_NO_MEMORY;
    model->settings = settings;
    const sb_section sections[OWN_SECTIONS] = {{type_field, parts, SB_ROLE_CONNECTION},
                                               {classes_field, model, SB_ROLE_MODEL},
                                               {model->type->fields, settings, SB_ROLE_MODEL}};
    SB_TRY(read_keys(schema, sections, parts, model));
    if (model->type->fill_in)
        model->type->fill_in(schema, model, settings);
    return SB_OK;
}

static sb_status read_list(sb_schema *schema, outline *parts, sb_model *model, sb_graph *graph) {
    static const sb_field absent_type[] = {{"type", SB_FIELD_NESTED, 0, .fallback = "null"}, {0}};
    sb_yaml *absent;
    const sb_section sections[OWN_SECTIONS] = {{layers_part, parts, NULL}, {absent_type, &absent, NULL}};
    SB_TRY(read_keys(schema, sections, parts, model));
    return sb_read_layers(schema, parts->layers, "model.layers", graph);
}

sb_status sb_read_model(sb_schema *schema, const sb_yaml *map, sb_model *model, sb_graph *graph) {
    *model = (sb_model){.origin = map};
    outline parts = {0};
    const sb_yaml *type = sb_yaml_get(map, "type");
    if (type && type->type != SB_YAML_NULL) {
        SB_TRY(read_type(schema, map, &parts, model));
        SB_TRY(sb_graph_start(schema->arena, graph));
    } else {
        SB_TRY(read_list(schema, &parts, model, graph));
    }
    return sb_read_patterns(schema, parts.freeze, "model.freeze", SB_ROLE_FROZEN, &graph->frozen);
}

static sb_status write_layers(sb_arena *arena, sb_model *model, const sb_dataset *dataset, sb_graph *graph) {
    if (model->classes == 0)
        model->classes = dataset->classes;
    if (model->classes < dataset->classes)
        return SB_FAIL_AT(sb_schema_place(model->origin, "classes"), "model.classes", "is %lld, but the data has %lld",
                          (long long)model->classes, (long long)dataset->classes);
    sb_builder builder = {arena, graph, model->origin, "model"};
    SB_TRY(model->type->write(&builder, model, dataset));
    return builder.status;
}

static sb_status check_task(const sb_model *model, const sb_dataset *dataset) {
    bool detects = model->type && model->type->detects;
    if (detects == (dataset->task == SB_DETECTION))
        return SB_OK;
    return SB_FAIL_AT(sb_schema_place(model->origin, "type"), "model", "%s",
                      detects ? "a detector needs boxes; give data.format: coco, or shapes with data.task: detection"
                              : "this is a classifier, and the data has boxes; give model.type: retinanet");
}

sb_status sb_build_model(sb_arena *arena, sb_model *model, const sb_dataset *dataset, uint64_t seed, sb_graph *graph) {
    SB_TRY(check_task(model, dataset));
    if (model->type)
        SB_TRY(write_layers(arena, model, dataset, graph));
    return sb_graph_build(arena, graph, dataset->sample, seed);
}
