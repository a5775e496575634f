#include "compare/html/columns.h"

#include "base/integers.h"
#include "compare/html/series.h"

// Soon after runs part, every hash differs. From then on a step tells something only if it has sketches.
enum { TELLING_STEPS = 4, BUCKETS_PER_FINENESS = 4 };

typedef struct {
    int64_t step;
    bool sketched;
} traced_step;

typedef struct {
    traced_step *items;
    int64_t count, capacity;
} traced_steps;

static sb_status list_common_steps(const sb_subject *subject, sb_arena *arena, traced_steps *common) {
    const sb_verdict *pair = subject->pair;
    if (sb_is_imported(&pair->run[0]->header) || sb_is_imported(&pair->run[1]->header))
        return SB_OK;
    // What follows a PyTorch run's last update is no step, and is shown only if the runs part there.
    int64_t end = sb_max(pair->first_step + pair->steps_compared, subject->parting - subject->shift + 1);
    for (int64_t step = pair->first_step; step < end; step++) {
        sb_trace_summary summary[2];
        for (int side = 0; side < 2; side++)
            SB_TRY(sb_run_summarize_trace(pair->run[side], step - pair->offset[side], &summary[side]));
        if (!summary[0].has_ops || !summary[1].has_ops)
            continue;
        if (!sb_arena_reserve(arena, &common->items, &common->capacity, common->count + 1, sizeof(traced_step)))
            return SB_NO_MEMORY;
        common->items[common->count++] =
            (traced_step){step + subject->shift, summary[0].sketched && summary[1].sketched};
    }
    return SB_OK;
}

static void drop_mute_steps(traced_steps *steps, int64_t parting) {
    bool has_later_sketch = false;
    for (int64_t i = 0; i < steps->count; i++)
        has_later_sketch |= steps->items[i].sketched && steps->items[i].step > parting;
    int64_t kept = 0;
    for (int64_t i = 0; i < steps->count; i++)
        if (!has_later_sketch || steps->items[i].sketched || steps->items[i].step < parting + TELLING_STEPS)
            steps->items[kept++] = steps->items[i];
    steps->count = kept;
}

// A step of each bucket, with sketches if one has them. Says whether they all fit.
static bool take_from_buckets(const traced_steps *steps, sb_buckets buckets, sb_columns *columns) {
    columns->count = 0;
    bool sketched = false;
    for (const traced_step *item = steps->items; item < steps->items + steps->count; item++) {
        // The step before the first difference shows that all was still equal.
        bool is_new = columns->count == 0 || item->step == buckets.focus - 1 ||
                      sb_bucket_of(&buckets, item->step) > columns->steps[columns->count - 1];
        if (is_new && columns->count == SB_MOST_COLUMNS)
            return false;
        columns->count += is_new;
        if (is_new || (item->sketched && !sketched)) {
            columns->steps[columns->count - 1] = item->step;
            sketched = item->sketched;
        }
    }
    return true;
}

sb_status sb_choose_columns(const sb_subject *subject, sb_columns *columns) {
    sb_arena arena = {0};
    traced_steps steps = {0};
    columns->count = 0;
    sb_status status = list_common_steps(subject, &arena, &steps);
    if (status == SB_OK && subject->parting >= 0)
        drop_mute_steps(&steps, subject->parting);
    if (status == SB_OK && steps.count > 0) {
        int64_t first = steps.items[0].step, end = steps.items[steps.count - 1].step + 1;
        bool fits = take_from_buckets(&steps, (sb_buckets){first, 1, 1}, columns);
        for (int64_t fineness = SB_MOST_COLUMNS / 2; !fits && fineness > 0; fineness -= 1 + fineness / 8)
            fits = take_from_buckets(
                &steps, sb_make_buckets(first, end, subject->parting, fineness, BUCKETS_PER_FINENESS * fineness),
                columns);
    }
    sb_arena_release(&arena);
    return status;
}
