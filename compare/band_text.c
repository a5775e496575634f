// What `noise` and `show` say of a band.
#include <math.h>

#include "base/json.h"
#include "base/page.h"
#include "capture/band.h"
#include "compare/report.h"

enum { MOST_METRICS = 16 };

static double share_of(sb_interval interval, double value) {
    return sb_interval_width(interval) > 0 ? sb_interval_width(interval) / fabs(value) : 0;
}

static int64_t one_percent_step(const sb_band *band) {
    for (int64_t step = 0; step < band->run->steps; step++)
        if (share_of(band->losses[step], band->own_losses[step]) >= 0.01)
            return step;
    return -1;
}

// 0, 1, 2, 5, 10, 20, 50 and so on, and the last.
static int64_t next_shown(int64_t step, int64_t steps) {
    int64_t decade = 1;
    while (10 * decade <= step)
        decade *= 10;
    int64_t next = step == 0 ? 1 : step == 2 * decade ? 5 * decade : 2 * step;
    return next >= steps && step < steps - 1 ? steps - 1 : next;
}

// The metrics of the last step that has any.
static int64_t first_of_last_metrics(const sb_run *run) {
    int64_t first = run->metric_count;
    while (first > 0 && run->metrics[first - 1].step == run->metrics[run->metric_count - 1].step)
        first--;
    return first;
}

static void write_row(sb_page *page, int64_t step, const char *name, double value, sb_interval interval) {
    double share = share_of(interval, value);
    const char *width = share == 0      ? "0"
                        : share < 0.001 ? SB_PIECE(page, "%.0e", share)
                                        : SB_PIECE(page, "%.1f%%", 100 * share);
    sb_page_line(page, SB_PIECE(page, "  %8lld  %-19s %-14.8g %-14.8g %-14.8g %s", (long long)step, name, value,
                                interval.low, interval.high, width));
}

sb_status sb_band_text(sb_run *run, sb_text *out) {
    sb_band band;
    SB_TRY(sb_band_read(run, &band));
    sb_page page = {.out = out};
    long long wide = one_percent_step(&band);
    sb_page_line(&page, SB_PIECE(&page, "Noise band in %s: %s, %lld twin%s nudged by one ULP", run->path,
                                 sb_count_steps(&page.arena, run), (long long)band.twins, band.twins == 1 ? "" : "s"));
    sb_page_line(&page, wide < 0 ? "  Their losses stay within 1%."
                                 : SB_PIECE(&page, "  Their losses are first 1%% apart at step %lld.", wide));
    sb_page_line(&page, SB_PIECE(&page, "  %8s  %-19s %-14s %-14s %-14s %s", "step", "", "unchanged", "least",
                                 "greatest", "width"));
    for (int64_t step = 0; step < run->steps; step = next_shown(step, run->steps))
        write_row(&page, step, SB_LOSS_NAME, band.own_losses[step], band.losses[step]);
    for (int64_t first = first_of_last_metrics(run), i = first; i < run->metric_count && i < first + MOST_METRICS; i++)
        write_row(&page, run->metrics[i].step, run->metrics[i].name, run->metrics[i].value, band.metrics[i]);
    return sb_page_finish(&page);
}

static json_t *interval_json(sb_interval interval) {
    return json_pack("{s:o, s:o}", "low", sb_json_real(interval.low), "high", sb_json_real(interval.high));
}

sb_status sb_band_json(sb_run *run, json_t **document) {
    sb_band band;
    SB_TRY(sb_band_read(run, &band));
    json_t *last = json_object();
    if (run->steps > 0)
        last = sb_json_set(last, SB_LOSS_NAME, interval_json(band.losses[run->steps - 1]));
    for (int64_t i = first_of_last_metrics(run); i < run->metric_count; i++)
        last = sb_json_set(last, run->metrics[i].name, interval_json(band.metrics[i]));
    int64_t wide = one_percent_step(&band);
    *document = json_pack("{s:I, s:o, s:o}", "twins", (json_int_t)band.twins, "one_percent_step",
                          wide < 0 ? json_null() : json_integer(wide), "metrics", last);
    return *document ? SB_OK : SB_FAIL_MEMORY();
}
