// What `show --json` says of one run.
#include "compare/report.h"

static json_t *entries_json(const sb_entries *entries) {
    json_t *object = json_object();
    for (int64_t i = 0; i < entries->count; i++)
        object = sb_json_set(object, entries->items[i].key, sb_json_text(entries->items[i].value));
    return object;
}

static json_t *remarks_json(const sb_entries *remarks, const char *kind) {
    json_t *array = json_array();
    for (int64_t i = 0; i < remarks->count; i++)
        if (sb_equal(remarks->items[i].value, kind))
            array = sb_json_append(array, sb_json_text(remarks->items[i].key));
    return array;
}

static json_t *text_or_null(const char *text) {
    return sb_json_text(*text ? text : NULL);
}

static json_t *metrics_json(const sb_run *run) {
    json_t *object = json_object();
    if (run->steps > 0)
        object = sb_json_set(object, "loss", sb_json_real(run->last_loss));
    const sb_metric_record *last[SB_MOST_SHOWN_METRICS];
    for (int i = sb_last_metrics(run, last, SB_MOST_SHOWN_METRICS) - 1; i >= 0; i--)
        object = sb_json_set(object, last[i]->name, sb_json_real(last[i]->value));
    return object;
}

static json_t *classes_json(const char *names) {
    sb_arena arena = {0};
    json_t *array = json_array();
    while (*names)
        array = sb_json_append(array, sb_json_text(sb_take_class(&arena, &names)));
    sb_arena_release(&arena);
    return array;
}

static json_t *data_json(const sb_run_header *header) {
    json_t *array = json_array();
    for (int64_t i = 0; i < header->data_count; i++) {
        const sb_data_record *data = &header->data[i];
        array = sb_json_append(
            array, json_pack("{s:o, s:o, s:I, s:I, s:o, s:o, s:o}", "name", sb_json_text(data->name), "path",
                             text_or_null(data->path), "samples", (json_int_t)data->samples, "files",
                             (json_int_t)(data->lists_files ? data->samples : 0), "sha256", sb_json_text(data->sha256),
                             "file_sha256", text_or_null(data->file_sha256), "classes", classes_json(data->classes)));
    }
    return array;
}

static json_t *kernels_json(const sb_run *run) {
    json_t *array = json_array();
    for (int64_t i = 0; i < run->kernel_count; i++) {
        const sb_kernel_record *kernel = &run->kernels[i];
        array = sb_json_append(
            array, json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:I, s:I, s:o}", "phase",
                             sb_phase_names[kernel->phase], "op", sb_json_text(kernel->op), "where",
                             sb_json_text(kernel->place), "shape", sb_json_text(kernel->shape), "primitive",
                             sb_json_text(kernel->primitive), "kernel", sb_json_text(kernel->kernel), "settings",
                             text_or_null(kernel->settings), "problem", text_or_null(kernel->problem), "output",
                             text_or_null(kernel->output), "samples", (json_int_t)kernel->samples, "workspace",
                             (json_int_t)kernel->workspace, "shard",
                             kernel->shard > 0 ? json_integer(kernel->shard) : json_null()));
    }
    return array;
}

static json_t *stretches_json(const sb_run *run) {
    json_t *array = json_array();
    for (const sb_stretch *each = run->stretches; each < run->stretches + run->stretch_count; each++)
        array = sb_json_append(array,
                               json_pack("{s:I, s:I, s:s, s:o, s:o, s:o}", "first_step", (json_int_t)each->first_step,
                                         "steps", (json_int_t)each->steps, "status", sb_run_state_names[each->state],
                                         "started", text_or_null(each->started), "ended", text_or_null(each->ended),
                                         "environment", entries_json(&each->environment)));
    return array;
}

sb_status sb_run_json(sb_run *run, sb_text *out) {
    json_t *band = json_null();
    if (run->twins > 0)
        SB_TRY(sb_band_json(run, &band));
    const sb_run_header *header = &run->header;
    json_t *object = json_object();
    object = sb_json_set(object, "run_digest", sb_json_text(run->steps > 0 ? sb_digest_hex(&run->digest).text : NULL));
    object = sb_json_set(object, "steps", json_integer(sb_run_length(run)));
    object = sb_json_set(object, "planned_steps",
                         header->planned_steps > 0 ? json_integer(header->planned_steps) : json_null());
    object = sb_json_set(object, "status", json_string(sb_run_state_names[run->ending.state]));
    object = sb_json_set(object, "failure", text_or_null(run->ending.reason));
    object = sb_json_set(object, "stopped_early", json_boolean(run->ending.stopped_early));
    object = sb_json_set(object, "best_steps",
                         run->ending.best_steps > 0 ? json_integer(run->ending.best_steps) : json_null());
    object = sb_json_set(object, "warnings", remarks_json(&header->remarks, SB_REMARK_WARNING));
    object = sb_json_set(object, "coverage", remarks_json(&header->remarks, SB_REMARK_COVERAGE));
    object = sb_json_set(object, "source", sb_json_text(header->source));
    if (sb_is_imported(header)) {
        object = sb_json_set(object, "step_unit", text_or_null(header->log.unit));
        object = sb_json_set(object, "imported_from", remarks_json(&header->remarks, SB_REMARK_ORIGIN));
    }
    object = sb_json_set(object, "metrics", metrics_json(run));
    object = sb_json_set(object, "band", band);
    object = sb_json_set(object, "mode", sb_json_text(header->mode));
    object = sb_json_set(object, "numerics", json_integer(header->numerics));
    object = sb_json_set(object, "detail", sb_json_text(header->detail));
    object = sb_json_set(object, "step_rule", sb_json_text(header->step_rule));
    object = sb_json_set(object, "started", text_or_null(run->started));
    object = sb_json_set(object, "ended", text_or_null(run->ended));
    object = sb_json_set(object, "config_sha256", text_or_null(run->config_sha256));
    object = sb_json_set(object, "weights_sha256", text_or_null(run->ending.weights_sha256));
    object = sb_json_set(object, "config", entries_json(&header->config));
    object = sb_json_set(object, "seeds", entries_json(&header->seeds));
    object = sb_json_set(object, "data", data_json(header));
    object = sb_json_set(object, "environment", entries_json(&header->environment));
    if (!sb_is_imported(header))
        object = sb_json_set(object, "stretches", stretches_json(run));
    object = sb_json_set(object, "kernels", kernels_json(run));
    SB_TRY(sb_json_write(object, JSON_INDENT(2), out));
    sb_text_append(out, "\n", 1);
    return sb_text_status(out);
}
