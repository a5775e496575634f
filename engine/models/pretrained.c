#include "engine/models/pretrained.h"

#include <math.h>

#include "engine/kernels/transfer.h"

enum { LONGEST_LIST = 500 }; // in an error, roughly

typedef struct {
    const char *text;
    int64_t count, shown;
} complaints;

typedef struct {
    sb_arena *arena;
    const sb_graph *graph;
    sb_pretrained *pretrained;
    const char *prefix; // of the only layers that the file is for, which it leaves out of their names; or ""
    bool *is_claimed;   // by tensor of the file
    bool uses_aliases;
    complaints missing, extra, misshapen;
} matcher;

static void complain(matcher *self, complaints *list, const char *item) {
    if (list->count++ > 0 && strlen(list->text) > LONGEST_LIST)
        return;
    list->text = list->shown++ > 0 ? sb_arena_format(self->arena, "%s, %.200s", list->text, item)
                                   : sb_arena_format(self->arena, "%.200s", item);
}

static const char *describe(const matcher *self, const char *title, const complaints *list) {
    if (list->count == 0)
        return "";
    return sb_arena_format(self->arena, " %lld %s: %s%s.", (long long)list->count, title, list->text,
                           list->shown < list->count ? ", .." : "");
}

// Filters are [output, input, row, column] in a file.
static sb_shape stored_shape(const sb_parameter *parameter) {
    const int64_t *size = parameter->shape.size;
    return parameter->shape.rank == 4 ? SB_SHAPE(size[0], size[3], size[1], size[2]) : parameter->shape;
}

// From axis `first` on. A 1x1 filter serves as a linear layer's weight.
static bool fits_from(const sb_parameter *parameter, const sb_stored_tensor *tensor, int first) {
    sb_shape wanted = stored_shape(parameter), found = tensor->shape;
    if (wanted.rank == 2 && found.rank == 4 && found.size[2] == 1 && found.size[3] == 1)
        found.rank = 2;
    bool fits = wanted.rank == found.rank;
    for (int axis = first; fits && axis < wanted.rank; axis++)
        fits = wanted.size[axis] == found.size[axis];
    return fits;
}

static const char *choose_prefix(const sb_graph *graph, const sb_tensor_file *file) {
    for (int64_t i = 0; graph->trunk_prefix && i < file->count; i++)
        if (sb_starts_with(file->tensors[i].name, graph->trunk_prefix))
            return "";
    return graph->trunk_prefix ? graph->trunk_prefix : "";
}

static const sb_stored_tensor *claim(matcher *self, const sb_parameter *parameter) {
    const sb_tensor_file *file = &self->pretrained->file;
    const sb_stored_tensor *tensor = sb_tensor_file_find(file, parameter->name + strlen(self->prefix));
    if (!tensor && parameter->alias) {
        tensor = sb_tensor_file_find(file, parameter->alias);
        self->uses_aliases |= tensor != NULL;
    }
    if (tensor)
        self->is_claimed[tensor - file->tensors] = true;
    return tensor;
}

// Why the head starts afresh: the file has none of it, or all of it for other classes. Otherwise NULL.
static const char *reason_for_new_head(const matcher *self) {
    int64_t count = 0, absent = 0, resized = 0;
    const char *sizes = NULL;
    for (int64_t i = 0; i < self->graph->parameter_count; i++) {
        const sb_parameter *parameter = self->graph->parameters[i];
        const sb_stored_tensor *tensor = self->pretrained->sources[i];
        if (!parameter->is_head)
            continue;
        count++;
        absent += !tensor;
        if (tensor && fits_from(parameter, tensor, 1) && !fits_from(parameter, tensor, 0)) {
            resized++;
            sizes = sb_arena_format(self->arena, "has %lld outputs, and the file's %lld",
                                    (long long)parameter->shape.size[0], (long long)tensor->shape.size[0]);
        }
    }
    return count > 0 && absent == count ? "is not in the file" : resized == count ? sizes : NULL;
}

static void check_parameter(matcher *self, const sb_parameter *parameter, const sb_stored_tensor *tensor) {
    sb_shape wanted = stored_shape(parameter);
    if (!tensor)
        complain(self, &self->missing,
                 self->uses_aliases && parameter->alias ? parameter->alias : parameter->name + strlen(self->prefix));
    else if (!fits_from(parameter, tensor, 0))
        complain(self, &self->misshapen,
                 sb_arena_format(self->arena, "%s is %s for %s", tensor->name, sb_shape_format(&tensor->shape).text,
                                 sb_shape_format(&wanted).text));
    else if (!sb_is_stored_float(tensor))
        complain(self, &self->misshapen,
                 sb_arena_format(self->arena, "%s is %.20s for F32, F16 or BF16", tensor->name, tensor->dtype));
}

// PyTorch counts each batch norm's steps, and reads that only where the momentum is None.
static bool is_needless(const matcher *self, const char *name) {
    return sb_ends_with(name, ".num_batches_tracked") || (*self->prefix && sb_starts_with(name, "fc."));
}

static void match(matcher *self) {
    const sb_graph *graph = self->graph;
    sb_pretrained *pretrained = self->pretrained;
    for (int64_t i = 0; i < graph->parameter_count; i++)
        if (sb_starts_with(graph->parameters[i]->name, self->prefix))
            pretrained->sources[i] = claim(self, graph->parameters[i]);

    const char *new_head = reason_for_new_head(self);
    for (int64_t i = 0; i < graph->parameter_count; i++) {
        const sb_parameter *parameter = graph->parameters[i];
        if (!sb_starts_with(parameter->name, self->prefix)) {
            pretrained->notice = sb_arena_format(
                self->arena, "weights: the file is a classifier's, so all but %s* starts afresh", self->prefix);
        } else if (parameter->is_head && new_head) {
            pretrained->sources[i] = NULL;
            pretrained->notice =
                sb_arena_format(self->arena, "weights: %.*s %s, so it starts afresh",
                                (int)(strrchr(parameter->name, '.') - parameter->name), parameter->name, new_head);
        } else {
            check_parameter(self, parameter, pretrained->sources[i]);
        }
    }
    for (int64_t i = 0; i < pretrained->file.count; i++)
        if (!self->is_claimed[i] && !is_needless(self, pretrained->file.tensors[i].name))
            complain(self, &self->extra, pretrained->file.tensors[i].name);
    if (self->uses_aliases && graph->alias_warning)
        pretrained->warning = sb_arena_format(self->arena, "warning: %s", graph->alias_warning);
}

sb_status sb_pretrained_open(sb_arena *arena, const sb_model *model, sb_graph *graph, sb_pretrained *pretrained) {
    const sb_yaml *origin = sb_schema_place(model->origin, "weights");
    sb_tensor_file *file = &pretrained->file;
    sb_status status = sb_tensor_file_open(model->weights, file);
    if (status != SB_OK) {
        sb_yaml_set_error(origin, "model.weights", "%s", sb_arena_copy(arena, sb_last_error()));
        return status;
    }
    pretrained->digest = sb_sha256_of(file->content.bytes, (size_t)file->content.length);
    pretrained->sources = sb_arena_allocate(&file->arena, graph->parameter_count, sizeof(sb_stored_tensor *));
    matcher self = {arena, graph, pretrained, choose_prefix(graph, file),
                    sb_arena_allocate(&file->arena, file->count, sizeof(bool))};
    SB_TRY(sb_arena_status(&file->arena));
    match(&self);
    SB_TRY(sb_arena_status(arena));
    if (self.missing.count + self.extra.count + self.misshapen.count > 0)
        return SB_FAIL_AT(origin, "model.weights", "%s does not fit this model.%s%s%s", model->weights,
                          describe(&self, "missing", &self.missing), describe(&self, "extra", &self.extra),
                          describe(&self, "misshapen", &self.misshapen));
    for (int64_t i = 0; i < graph->parameter_count; i++)
        if (pretrained->sources[i])
            graph->parameters[i]->start = (sb_start){SB_START_LOADED};
    return SB_OK;
}

// `stored` has room for the values twice.
static sb_status load_through(float *stored, const sb_stored_tensor *source, const sb_parameter *parameter,
                              const sb_runner *runner) {
    int64_t count = sb_shape_count(&parameter->shape);
    sb_read_stored_floats(source, stored);
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(stored[i]))
            return SB_FAIL(SB_INVALID, "model.weights: %s holds a NaN or Inf", source->name);
    sb_tensor view = sb_dense(stored, SB_F32, stored_shape(parameter));
    if (view.shape.rank == 4)
        view = sb_permute(view, (const int[]){0, 2, 3, 1});
    sb_read_elements(&view, 0, count, stored + count);
    sb_value value = sb_parameter_value(parameter);
    return sb_device_copy(runner->backend, (float *)runner->region[value.buffer] + value.offset, stored + count,
                          count * SB_ELEMENT_BYTES, SB_TO_DEVICE);
}

sb_status sb_pretrained_load(const sb_pretrained *pretrained, const sb_graph *graph, const sb_runner *runner) {
    for (int64_t i = 0; pretrained->sources && i < graph->parameter_count; i++) {
        if (!pretrained->sources[i])
            continue;
        float *stored = sb_allocate(2 * sb_shape_count(&graph->parameters[i]->shape), sizeof *stored);
        sb_status status =
            stored ? load_through(stored, pretrained->sources[i], graph->parameters[i], runner) : SB_NO_MEMORY;
        sb_free(stored);
        SB_TRY(status);
    }
    return SB_OK;
}

void sb_pretrained_close(sb_pretrained *pretrained) {
    sb_tensor_file_close(&pretrained->file);
    pretrained->sources = NULL;
}
