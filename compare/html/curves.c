// The losses and metrics of all runs, the gap between two, and the noise band.
#include <math.h>

#include "base/integers.h"
#include "compare/html/series.h"
#include "compare/html/subject.h"
#include "compare/logs/walk.h"
#include "compare/noise.h"

enum { FINENESS = 16, LEAST_POINTS = 300, MOST_OF_A_KIND = 12, MOST_METRICS = 2 * MOST_OF_A_KIND + 1 };

typedef struct {
    int64_t step;
    double value;
    const sb_metric_record *metric; // NULL for the loss of a recorded step
} sample;

typedef struct {
    sample *items;
    int64_t count;
} samples;

static sb_status read_losses(const sb_shown_run *shown, int64_t first, int64_t end, sb_arena *arena, samples *read) {
    double *losses;
    SB_TRY(sb_run_read_losses(shown->run, arena, &losses));
    *read = (samples){sb_arena_allocate(arena, shown->run->steps, sizeof(sample))};
    bool has_loss = !sb_is_pytorch(&shown->run->header);
    for (int64_t i = 0; read->items && i < shown->run->steps; i++) {
        has_loss |= !isnan(losses[i]);
        if (shown->offset + i >= first && shown->offset + i < end)
            read->items[read->count++] = (sample){shown->offset + i, losses[i]};
    }
    read->count = has_loss ? read->count : 0; // inference records NaN
    return sb_arena_status(arena);
}

// A NULL name stands for the training loss.
static sb_status read_samples(const sb_subject *subject, const sb_shown_run *shown, const char *name, sb_arena *arena,
                              samples *read) {
    const sb_run *run = shown->run;
    if (!name && !sb_is_imported(&run->header))
        return read_losses(shown, subject->first, subject->end, arena, read);
    name = name ? name : sb_run_logged_loss(subject->model);
    if (sb_is_imported(&run->header) && !sb_equal(run->header.log.unit, subject->model->header.log.unit))
        name = NULL; // epochs have no place on an axis of iterations
    *read = (samples){sb_arena_allocate(arena, run->metric_count, sizeof(sample))};
    for (int64_t i = 0; read->items && name && i < run->metric_count; i++) {
        int64_t step = run->metrics[i].step + shown->offset;
        if (step >= subject->first && step < subject->end && sb_equal(run->metrics[i].name, name))
            read->items[read->count++] = (sample){step, run->metrics[i].value, &run->metrics[i]};
    }
    return sb_arena_status(arena);
}

static sb_series start_series(const sb_subject *subject) {
    return sb_series_start(sb_make_buckets(subject->first, subject->end, subject->parting, FINENESS, LEAST_POINTS));
}

static const char *loss_name(const sb_subject *subject) {
    const sb_run *run = subject->model;
    const char *logged = sb_is_imported(&run->header) ? sb_run_logged_loss(run) : NULL;
    return logged ? logged : "loss";
}

// Adds nothing if no run has a value.
static sb_status add_curve(const sb_subject *subject, const char *name, json_t **curves) {
    json_t *runs = json_array();
    sb_status status = SB_OK;
    int64_t total = 0;
    for (int i = 0; i < subject->run_count && status == SB_OK; i++) {
        sb_arena arena = {0};
        samples read = {0};
        status = read_samples(subject, &subject->runs[i], name, &arena, &read);
        sb_series series = start_series(subject);
        for (int64_t j = 0; j < read.count; j++)
            sb_series_add(&series, read.items[j].step, read.items[j].value);
        runs = sb_json_append(runs, sb_series_finish(&series));
        total += read.count;
        sb_arena_release(&arena);
    }
    if (total > 0)
        *curves =
            sb_json_append(*curves, json_pack("{s:o, s:b, s:O}", "name", sb_json_text(name ? name : loss_name(subject)),
                                              "is_loss", !name, "runs", runs));
    json_decref(runs);
    return status;
}

// Fills a list that ends with NULL, and says whether all of them fit. The one that the verdict names comes first.
// Evaluations have room of their own, as they come after all that is logged in training.
static bool list_metrics(const sb_subject *subject, const char *names[MOST_METRICS + 1]) {
    const char *loss = sb_is_imported(&subject->model->header) ? loss_name(subject) : "";
    const char *root = subject->pair && subject->pair->finding_count > 0 ? subject->pair->findings->where : NULL;
    int count = 0, met[2] = {0, 0};
    if (root && !sb_equal(root, loss))
        names[count++] = root; // a layer's name gets no curve
    bool has_all = true;
    for (const sb_shown_run *shown = subject->runs; shown < subject->runs + subject->run_count; shown++) {
        for (int64_t i = 0; i < shown->run->metric_count; i++) {
            const sb_metric_record *metric = &shown->run->metrics[i];
            if (sb_equal(metric->name, loss) || sb_word_index(metric->name, names) >= 0)
                continue;
            int *of_kind = &met[sb_phase_of_logged(metric) == SB_PHASE_EVALUATION];
            has_all &= *of_kind < MOST_OF_A_KIND;
            if (*of_kind < MOST_OF_A_KIND) {
                names[count++] = metric->name;
                ++*of_kind;
            }
        }
    }
    return has_all;
}

static double relative_gap(const sample *a, const sample *b) {
    bool differ = a->metric && b->metric ? sb_logged_values_differ(a->metric, b->metric)
                                         : sb_canonical_bits(a->value) != sb_canonical_bits(b->value);
    return differ && a->value != b->value ? fabs(a->value - b->value) / fabs(a->value != 0 ? a->value : b->value) : 0;
}

static sb_status add_gap(const sb_subject *subject, sb_arena *arena, json_t *figures) {
    const sb_noise *noise = subject->pair->noise;
    samples a, b;
    SB_TRY(read_samples(subject, sb_shown(subject, subject->pair->run[0]), NULL, arena, &a));
    SB_TRY(read_samples(subject, sb_shown(subject, subject->pair->run[1]), NULL, arena, &b));
    sb_series gap = start_series(subject), allowed = start_series(subject);
    for (int64_t i = 0, j = 0; i < a.count && j < b.count;) {
        const sample *left = &a.items[i], *right = &b.items[j];
        i += left->step <= right->step;
        j += left->step >= right->step;
        // As in the verdict, a median of 20 iterations is not held against a single one.
        bool are_alike = !left->metric || !right->metric || sb_equal(left->metric->subject, right->metric->subject);
        if (left->step != right->step || !are_alike)
            continue;
        sb_series_add(&gap, left->step, relative_gap(left, right));
        int64_t in_band = left->step - subject->shift;
        if (noise && in_band >= 0 && in_band < noise->steps)
            sb_series_add(&allowed, left->step, noise->allowed[in_band] / fabs(left->value));
    }
    json_t *object = json_pack("{s:o, s:o, s:o}", "name", sb_json_text(loss_name(subject)), "points",
                               sb_series_finish(&gap), "allowed", sb_series_finish(&allowed));
    return json_object_set_new(figures, "gap", object) == 0 ? SB_OK : SB_FAIL_MEMORY();
}

static json_t *band_json(const sb_subject *subject, const sb_noise *noise) {
    sb_series low = start_series(subject), high = start_series(subject);
    int64_t shift = subject->shift;
    for (int64_t step = sb_max(subject->first, shift); step < sb_min(subject->end, shift + noise->steps); step++) {
        sb_series_add(&low, step, noise->low[step - shift]);
        sb_series_add(&high, step, noise->high[step - shift]);
    }
    return json_pack("{s:o, s:o, s:o}", "low", sb_series_finish(&low), "high", sb_series_finish(&high), "left_at",
                     noise->place == SB_OUTSIDE ? json_integer(shift + noise->step) : json_null());
}

sb_status sb_add_curves(const sb_subject *subject, json_t *figures) {
    const char *names[MOST_METRICS + 1] = {0};
    bool has_all = list_metrics(subject, names);
    json_t *curves = json_array();
    sb_status status = add_curve(subject, NULL, &curves);
    for (const char **name = names; *name && status == SB_OK; name++)
        status = add_curve(subject, *name, &curves);
    const sb_noise *noise = subject->pair ? subject->pair->noise : NULL;
    if (json_object_set_new(figures, "curves", curves) != 0 ||
        json_object_set_new(figures, "has_all_curves", json_boolean(has_all)) != 0 ||
        (noise && json_object_set_new(figures, "band", band_json(subject, noise)) != 0))
        return SB_FAIL_MEMORY();
    sb_arena arena = {0};
    if (status == SB_OK && subject->pair)
        status = add_gap(subject, &arena, figures);
    sb_arena_release(&arena);
    return status;
}
