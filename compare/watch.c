#include "compare/watch.h"

#include "compare/align.h"
#include "compare/pytorch/results.h"

struct sb_seen_result {
    int64_t step;
    sb_result result;
};

static bool is_watched(const sb_watch *self, int64_t step) {
    return step >= self->first_step && step < self->reference->steps;
}

// All ranks have sent a step's results by the time that it is written.
static sb_status compare_results(sb_watch *self, int64_t step, sb_arena *arena) {
    sb_results lists[2] = {[1].items = sb_arena_allocate(arena, self->result_count, sizeof(sb_result))};
    if (!lists[1].items)
        return SB_NO_MEMORY;
    int64_t left = 0;
    for (int64_t i = 0; i < self->result_count; i++) {
        if (self->results[i].step == step)
            lists[1].items[lists[1].count++] = self->results[i].result;
        else if (self->results[i].step > step)
            self->results[left++] = self->results[i];
    }
    self->result_count = left;
    if (lists[1].count == 0 || (step == self->first_step && step > 0)) // those belong to the step before
        return SB_OK;
    sb_result_tally tally = {.step = -1};
    SB_TRY(sb_run_read_results(self->reference, step, arena, &lists[0]));
    SB_TRY(sb_tally_lists(lists, step, arena, &tally));
    self->onlooker.has_seen_enough |= tally.step >= 0;
    return SB_OK;
}

static sb_status compare_step(sb_watch *self, const sb_step_record *step, sb_arena *arena) {
    sb_step_record record[2] = {[1] = *step};
    SB_TRY(sb_run_read_step(self->reference, step->step, arena, &record[0]));
    if (self->tolerance) {
        self->onlooker.has_seen_enough |=
            step->step < self->tolerance->band.run->steps &&
            sb_gap_between(record[0].loss, step->loss) > self->tolerance->losses[step->step];
        return SB_OK;
    }
    self->onlooker.has_seen_enough |= sb_digest_differs(record);
    return compare_results(self, step->step, arena);
}

static sb_status see_step(sb_onlooker *onlooker, const sb_step_record *step) {
    sb_watch *self = (sb_watch *)onlooker;
    sb_arena arena = {0};
    sb_status status = is_watched(self, step->step) ? compare_step(self, step, &arena) : SB_OK;
    sb_arena_release(&arena);
    return status;
}

static sb_status see_metric(sb_onlooker *onlooker, const sb_metric_record *metric) {
    const sb_watch *self = (sb_watch *)onlooker;
    const sb_metric_record *expected = sb_run_find_counterpart(self->reference, metric->step, metric);
    if (!expected || !is_watched(self, metric->step))
        return SB_OK;
    if (self->tolerance)
        onlooker->has_seen_enough |= sb_gap_between(expected->value, metric->value) >
                                     sb_allowed_metric_gap(self->tolerance, metric->step, metric);
    else if (!sb_is_pytorch(&self->reference->header)) // whose metrics decide no verdict
        onlooker->has_seen_enough |= sb_canonical_bits(expected->value) != sb_canonical_bits(metric->value);
    return SB_OK;
}

static sb_status see_results(sb_onlooker *onlooker, int64_t step, const sb_results *results) {
    sb_watch *self = (sb_watch *)onlooker;
    if (self->tolerance || !is_watched(self, step))
        return SB_OK;
    if (!sb_arena_reserve(self->arena, &self->results, &self->result_capacity, self->result_count + results->count,
                          sizeof *self->results))
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < results->count; i++)
        self->results[self->result_count++] = (struct sb_seen_result){step, results->items[i]};
    return SB_OK;
}

sb_onlooker *sb_watch_start(sb_watch *watch) {
    watch->onlooker = (sb_onlooker){see_step, see_metric, see_results};
    return &watch->onlooker;
}
