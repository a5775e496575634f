#include "compare/tolerance.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"

// A few twins are a small sample: one more run may part sooner than all of them, and go further.
static const double margin = 2, least_share = 1e-5;
enum { LEAD_FACTOR = 2, LEAD_STEPS = 16 };

// One value of a loss or metric. A series has them in order of step.
typedef struct {
    int64_t step;
    const char *name;
    double value, width;
    double *allowed;
} point;

// `queue` is scratch. It holds the points in the window that no later one outdoes, so its head is the widest.
static void allow_series(const point *points, int64_t count, int64_t *queue) {
    for (int64_t i = 0, next = 0, head = 0, tail = 0; i < count; i++) {
        for (; next < count && (next <= i + 1 || points[next].step <= LEAD_FACTOR * points[i].step + LEAD_STEPS);
             next++) {
            while (tail > head && points[queue[tail - 1]].width <= points[next].width)
                tail--;
            queue[tail++] = next;
        }
        while (points[queue[head]].step < points[i].step / LEAD_FACTOR)
            head++;
        double least = isfinite(points[i].value) ? least_share * fabs(points[i].value) : 0;
        *points[i].allowed = margin * points[queue[head]].width + least;
    }
}

static int by_name_and_step(const void *left, const void *right) {
    const point *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->step > b->step) - (a->step < b->step);
}

// An evaluation's measures but the loss move in jumps, as a sample or a box is found or not.
static bool is_share(const sb_metric_record *metric) {
    return *metric->subject && !sb_ends_with(metric->name, "loss");
}

// Twins may all have one accuracy or AP, while a sample is on the edge.
static double grain_of(const sb_run *run, const sb_metric_record *metric) {
    bool is_count =
        fabs(metric->value) >= 1 && fabs(metric->value) < 1e15 && metric->value == (double)(int64_t)metric->value;
    if (sb_is_pytorch(&run->header))
        return *metric->subject && is_count;
    const char *split = sb_starts_with(metric->name, "validation_") ? "validation" : "test";
    for (const sb_data_record *data = run->header.data; data < run->header.data + run->header.data_count; data++)
        if (is_share(metric) && sb_equal(data->split, split) && data->samples > 0)
            return 1 / (double)data->samples;
    return 0;
}

sb_status sb_tolerance_read(sb_run *band, sb_tolerance *tolerance) {
    SB_TRY(sb_band_read(band, &tolerance->band));
    int64_t count = band->steps + band->metric_count;
    double *allowed = sb_arena_allocate(&band->arena, count, sizeof *allowed);
    point *points = sb_arena_allocate(&band->arena, count, sizeof *points);
    int64_t *queue = sb_arena_allocate(&band->arena, count, sizeof *queue);
    if (!allowed || !points || !queue)
        return SB_NO_MEMORY;
    tolerance->losses = allowed;
    tolerance->metrics = allowed + band->steps;

    const sb_band *read = &tolerance->band;
    for (int64_t step = 0; step < band->steps; step++)
        points[step] = (point){step, "", read->own_losses[step], sb_interval_width(read->losses[step]), &allowed[step]};
    for (int64_t i = 0; i < band->metric_count; i++) {
        const sb_metric_record *metric = &band->metrics[i];
        double width = sb_interval_width(read->metrics[i]), grain = grain_of(band, metric);
        points[band->steps + i] =
            (point){metric->step, metric->name, metric->value, width > grain ? width : grain, &tolerance->metrics[i]};
    }
    qsort(points + band->steps, (size_t)band->metric_count, sizeof *points, by_name_and_step);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sb_equal(points[end].name, points[first].name))
            end++;
        allow_series(points + first, end - first, queue);
    }
    return SB_OK;
}

double sb_allowed_metric_gap(const sb_tolerance *tolerance, int64_t step, const sb_metric_record *metric) {
    const sb_run *run = tolerance->band.run;
    const sb_metric_record *found = sb_run_find_counterpart(run, step, metric);
    // The engine evaluates wherever a run ends, so it may have done so at other steps.
    for (int64_t i = 0; !sb_is_pytorch(&run->header) && i < run->metric_count && (!found || found->step < step); i++)
        found = sb_equal(run->metrics[i].name, metric->name) ? &run->metrics[i] : found;
    return found ? tolerance->metrics[found - run->metrics] : NAN;
}

double sb_gap_between(double a, double b) {
    return sb_canonical_bits(a) == sb_canonical_bits(b) ? 0 : isfinite(a - b) ? fabs(a - b) : INFINITY;
}
