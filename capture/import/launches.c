#include "capture/import/launches.h"

#include <stdlib.h>

#include "base/integers.h"
#include "capture/import/formats.h"

enum { MOST_LISTED = 8 };

static int worth_of(const sb_launch *launch) {
    return launch->rows > 0 ? 3 : launch->values.count > 0 ? 2 : launch->start >= 0;
}

static const sb_launch *last_that_trained(const sb_log *log) {
    const sb_launch *best = log->launch;
    for (const sb_launch *launch = best->previous; launch; launch = launch->previous)
        best = worth_of(launch) > worth_of(best) ? launch : best;
    return best;
}

sb_status sb_launch_choose(const sb_log *log, int64_t number, const sb_launch **launch) {
    if (number > log->launch->number)
        return SB_FAIL(SB_INVALID, "there is no launch %lld: %s holds %lld", (long long)number, log->path,
                       (long long)log->launch->number);
    *launch = number ? log->launch : last_that_trained(log);
    while (number && (*launch)->number > number)
        *launch = (*launch)->previous;
    return SB_OK;
}

int64_t sb_count_trainings(const sb_log *log) {
    int64_t count = 0;
    for (const sb_launch *launch = log->launch; launch; launch = launch->previous)
        count += launch->rows > 0 || launch->start >= 0;
    return count;
}

// Returns how many results agree, or -1. Rates prove nothing: every launch has the same.
static int64_t count_agreeing(const sb_values *a, const sb_values *b, const sb_metric_record **conflict) {
    int64_t agreeing = 0;
    for (int64_t i = 0, j = 0; i < a->count && j < b->count;) {
        const sb_metric_record *mine = &a->items[i].metric, *theirs = &b->items[j].metric;
        int order = sb_metric_order(mine, theirs);
        if (order == 0 && sb_logged_values_differ(mine, theirs)) {
            *conflict = *conflict ? *conflict : mine;
            return -1;
        }
        agreeing += order == 0 && !sb_equal(mine->subject, SB_SUBJECT_RATE);
        i += order <= 0;
        j += order >= 0;
    }
    return agreeing;
}

const sb_launch *sb_launch_match(const sb_log *log, const sb_launch *run, const sb_metric_record **conflict) {
    const sb_launch *best = NULL, *last = last_that_trained(log);
    *conflict = NULL;
    // Seeded launches repeat each other, and then only their lengths tell them apart.
    for (const sb_launch *launch = log->launch; launch; launch = launch->previous)
        if (count_agreeing(&launch->values, &run->values, conflict) > 0 &&
            (!best || llabs(launch->last - run->last) < llabs(best->last - run->last)))
            best = launch;
    return best || *conflict ? best : last;
}

static int64_t period_of(const sb_log *log, const sb_launch *launch) {
    while (launch->period == 0 && launch->previous)
        launch = launch->previous;
    return sb_equal(log->format->unit, "epoch") ? 1 : launch->period ? launch->period : SB_DETECTRON2_WINDOW;
}

// Where a log does not say, a launch began one period before its first row. Some loops log at 100, not at 99.
static int64_t start_of(const sb_log *log, const sb_launch *launch) {
    if (launch->start >= 0 || launch->rows == 0)
        return sb_max(launch->start, 0);
    int64_t period = period_of(log, launch), start = launch->first + 1 - period;
    return start > (period > 1) ? start : 0;
}

// The latest launch that got as far as the checkpoint which this one began from, or NULL.
static const sb_launch *parent_of(const sb_log *log, const sb_launch *launch) {
    int64_t start = start_of(log, launch);
    for (const sb_launch *earlier = launch->previous; earlier && start > 0; earlier = earlier->previous)
        if (earlier->rows > 0 && start_of(log, earlier) < start && earlier->last + period_of(log, earlier) >= start)
            return earlier;
    return NULL;
}

static void warn_of_changes(sb_log *log, const sb_launch *launch, const sb_entries *before, const sb_entries *after) {
    for (const sb_entry *entry = after->items; entry < after->items + after->count; entry++) {
        const sb_entry *old = sb_entries_find(before, entry->key);
        if (old && !sb_equal(old->value, entry->value) && !sb_equal(entry->role, SB_ROLE_PLACEMENT) &&
            !sb_equal(entry->role, SB_ROLE_WEIGHTS))
            SB_WARN(log, "from step %lld, where it was resumed, %s is %s and not %s", (long long)start_of(log, launch),
                    entry->key, entry->value, old->value);
    }
}

sb_launch sb_launch_join(sb_log *log, const sb_launch *last) {
    sb_launch run = *last;
    run.values = (sb_values){0};
    const char *resumed = "";
    int64_t end = SB_MOST_LOGGED_STEPS;
    const sb_launch *first = last;
    for (const sb_launch *launch = last, *parent; launch; launch = parent) {
        // What a launch logged after its last checkpoint was thrown away.
        for (int64_t i = 0; i < launch->values.count; i++) {
            int64_t step = launch->values.items[i].metric.step;
            if (step < end && (launch == last || step != SB_STEP_AT_THE_END))
                sb_values_add(log->arena, &run.values, launch->values.items[i]);
        }
        first = launch;
        end = start_of(log, launch);
        parent = parent_of(log, launch);
        if (end > 0 && (parent || launch->start > 0))
            resumed = sb_arena_format(log->arena, "%lld%s%s", (long long)end, *resumed ? ", " : "", resumed);
        if (parent) {
            warn_of_changes(log, launch, &parent->config, &launch->config);
            warn_of_changes(log, launch, &parent->environment, &launch->environment);
        }
    }
    sb_values_sort(&run.values);
    run.config = first->config;
    run.environment = first->environment;
    run.seeds = first->seeds;
    if (*resumed)
        sb_entries_add(log->arena, &run.environment, (sb_entry){SB_RESUMED_AT, resumed, SB_ROLE_MACHINE});
    return run;
}

const char *sb_launch_describe(const sb_log *log, const sb_launch *launch) {
    if (!log->launch->previous)
        return "";
    sb_arena *arena = log->arena;
    const char *resumed = "", *others = "";
    const sb_launch *part = launch;
    int listed = 0;
    for (const sb_launch *other = log->launch; other; other = other->previous) {
        long long number = other->number;
        if (other == part && other != launch)
            resumed = sb_arena_format(arena, "%lld%s%s", number, *resumed ? ", " : "", resumed);
        if (other == part)
            part = parent_of(log, part);
        else if (other->rows > 0 && listed++ < MOST_LISTED)
            others = sb_arena_format(arena, "%lld (to step %lld)%s%s", number, (long long)other->last,
                                     *others ? ", " : "", others);
    }
    return sb_arena_format(arena, "launch %lld of %lld%s%s%s%s%s", (long long)launch->number,
                           (long long)log->launch->number, *resumed ? ", joined to what it resumes: " : "", resumed,
                           *others ? "; others that trained: " : "", listed > MOST_LISTED ? "..., " : "", others);
}
