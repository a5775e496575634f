#include "engine/train/stopping.h"

#include <math.h>

#include "base/integers.h"
#include "base/text.h"
#include "capture/record.h"
#include "engine/kernels/transfer.h"

#define AT(member) offsetof(sb_stopping, member)

static const char path[] = "train.early_stopping";

static const sb_field fields[] = {
    {"patience", SB_FIELD_INTEGER, AT(patience), NULL, .least = 1, .most = 1e6},
    {"every", SB_FIELD_INTEGER, AT(every), "null", .least = 1, .most = 1e12},
    {"min_gain", SB_FIELD_REAL, AT(min_gain), "0", .least = 0, .most = FLT_MAX},
    {0},
};

sb_status sb_read_stopping(sb_schema *schema, const sb_yaml *map, bool detects, sb_stopping *stopping) {
    *stopping = (sb_stopping){0};
    if (map->type == SB_YAML_NULL)
        return SB_OK;
    const char *const of_classifiers[] = {sb_measure_names[SB_LOSS], sb_measure_names[SB_ACCURACY], NULL};
    const char *const *names = detects ? sb_measure_names + SB_AP : of_classifiers;
    int choice;
    SB_TRY(sb_schema_choose(schema, map, path, "metric", names, names[0], &choice));
    stopping->metric = sb_word_index(names[choice], sb_measure_names);
    const sb_field metric_field[] = {{"metric", SB_FIELD_TEXT, 0, .fallback = names[0]}, {0}};
    const char *name;
    const sb_section sections[] = {{metric_field, &name, SB_ROLE_STOPPING}, {fields, stopping, SB_ROLE_STOPPING}};
    return sb_schema_read(schema, map, path, sections, SB_COUNT(sections));
}

sb_status sb_best_allocate(sb_best *best, const sb_graph *graph) {
    best->weights = sb_allocate(graph->weight_floats + graph->buffer_floats, sizeof(float));
    if (!best->weights)
        return SB_NO_MEMORY;
    best->buffers = best->weights + graph->weight_floats;
    return SB_OK;
}

void sb_best_release(sb_best *best) {
    sb_free(best->weights);
}

static sb_status copy_region(const sb_runner *runner, int region, float *host, int64_t floats, sb_direction direction) {
    void *device = runner->region[region];
    if (floats == 0)
        return SB_OK;
    return sb_device_copy(runner->backend, direction == SB_TO_DEVICE ? device : host,
                          direction == SB_TO_DEVICE ? host : device, floats * SB_ELEMENT_BYTES, direction);
}

static sb_status copy(const sb_best *best, const sb_graph *graph, const sb_runner *runner, sb_direction direction) {
    SB_TRY(copy_region(runner, SB_REGION_WEIGHTS, best->weights, graph->weight_floats, direction));
    return copy_region(runner, SB_REGION_BUFFERS, best->buffers, graph->buffer_floats, direction);
}

sb_status sb_best_consider(sb_best *best, const sb_stopping *stopping, const sb_graph *graph, const sb_runner *runner,
                           int64_t steps, double value) {
    double gain = stopping->metric == SB_LOSS ? best->value - value : value - best->value;
    if (!isfinite(value) || (best->steps > 0 && gain <= stopping->min_gain))
        return SB_OK;
    best->steps = steps;
    best->value = value;
    return copy(best, graph, runner, SB_FROM_DEVICE);
}

sb_status sb_best_restore(const sb_best *best, const sb_graph *graph, const sb_runner *runner) {
    return copy(best, graph, runner, SB_TO_DEVICE);
}
