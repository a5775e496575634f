#include "capture/import/merge.h"

#include "base/integers.h"
#include "capture/import/formats.h"
#include "capture/import/launches.h"

typedef struct {
    sb_sources *sources;
    sb_log *leader;
    const sb_launch *chosen; // in the leader
    sb_launch *run;
    bool has_own_config; // which the launch itself printed
    bool is_superseded;  // a later launch trained too
} merger;

static void note(sb_log *log, const char *remark) {
    const char *text =
        sb_arena_format(log->arena, "%s (%s)%s%s", log->name, log->format->name, *remark ? ": " : "", remark);
    sb_entries_add(log->arena, log->remarks, (sb_entry){text, SB_REMARK_ORIGIN});
}

static int claim_to_lead(const sb_log *log) {
    int claim = log->format->unit ? 2 : log->format->framework != NULL;
    for (const sb_launch *launch = log->launch; launch; launch = launch->previous)
        claim = (int)sb_max(claim, launch->rows > 0 ? 4 : launch->values.count > 0 ? 3 : 0);
    return claim;
}

// Returns an entry that contradicts one that is there, or NULL.
static const sb_entry *add_missing(sb_arena *arena, sb_entries *entries, const sb_entries *more) {
    const sb_entry *contradiction = NULL;
    for (int64_t i = 0; i < more->count; i++) {
        const sb_entry *known = sb_entries_find(entries, more->items[i].key);
        if (!known)
            sb_entries_add(arena, entries, more->items[i]);
        else if (!contradiction && !sb_equal(known->value, more->items[i].value))
            contradiction = &more->items[i];
    }
    return contradiction;
}

// Where both have a value, the one with more digits stays.
static void add_values(merger *self, const sb_values *more, int64_t end) {
    sb_values *values = &self->run->values;
    for (int64_t i = 0, at = 0, count = values->count; i < more->count && more->items[i].metric.step < end; i++) {
        const sb_metric_record *metric = &more->items[i].metric;
        while (at < count && sb_metric_order(&values->items[at].metric, metric) < 0)
            at++;
        if (at == count || sb_metric_order(&values->items[at].metric, metric) > 0) {
            sb_values_add(&self->sources->arena, values, more->items[i]);
        } else if (metric->rounding < values->items[at].metric.rounding) {
            values->items[at].metric.value = metric->value;
            values->items[at].metric.rounding = metric->rounding;
        }
    }
    sb_values_sort(values);
}

static sb_status leave_out(const merger *self, sb_log *log, const char *why) {
    if (log->asked_for || self->leader->format == log->format)
        return SB_FAIL(SB_INVALID, "%s and %s are not of one run: %s; import each on its own", self->leader->path,
                       log->path, why);
    SB_WARN(log, "%s was left out, as it is not of the run in %s: %s", log->name, self->leader->name, why);
    return SB_OK;
}

static bool has_config_file(const merger *self) {
    for (const sb_log *log = self->sources->logs; log; log = log->next)
        if (!log->format->unit && log->launch->config.count > 0)
            return true;
    return false;
}

static sb_status merge_results(merger *self, sb_log *log) {
    const sb_metric_record *conflict;
    const sb_launch *launch = sb_launch_match(log, self->run, &conflict);
    if (!launch)
        return leave_out(
            self, log,
            sb_arena_format(log->arena, "they differ in %s at step %lld", conflict->name, (long long)conflict->step));
    sb_launch other = sb_launch_join(log, launch), *run = self->run;
    // A file that does not mark launches may run on into the one that resumed ours.
    add_values(self, &other.values, self->is_superseded ? run->last + sb_max(run->period, 1) : SB_MOST_LOGGED_STEPS);
    add_missing(log->arena, &run->environment, &other.environment);
    note(log, sb_launch_describe(log, launch));

    // The log of another rank has no values to match by.
    bool fits = other.rows > 0 || (!self->is_superseded && sb_count_trainings(log) == sb_count_trainings(self->leader));
    if (!fits && !self->has_own_config && other.config.count > 0)
        SB_WARN(log, "%s logs no losses, so what it says of the machine%s may be of another launch", log->name,
                has_config_file(self) ? "" : " and the config");
    if (fits)
        add_missing(log->arena, &run->seeds, &other.seeds);
    if (self->has_own_config || (!fits && has_config_file(self)))
        return SB_OK;
    add_missing(log->arena, &run->config, &other.config);
    self->has_own_config = other.config.count > 0;
    run->planned_steps = run->planned_steps ? run->planned_steps : other.planned_steps;
    run->train_images = run->train_images ? run->train_images : other.train_images;
    return SB_OK;
}

static sb_status merge_description(merger *self, sb_log *log, const sb_log *previous) {
    const sb_launch *launch = log->launch;
    // Every launch overwrites that file, even one that never trains.
    if (log->format == &sb_detectron2_config && self->has_own_config) {
        note(log, "not needed, since the log has the launch's own");
        return SB_OK;
    }
    const sb_entry *setting = add_missing(log->arena, &self->run->config, &launch->config);
    const sb_entry *fact = add_missing(log->arena, &self->run->environment, &launch->environment);
    // Two programs spell a card's name in two ways, but one program does not.
    if (previous && previous->format == log->format && (setting || fact))
        return SB_FAIL(SB_INVALID, "%s and %s are not of one run: they differ in %s; import each on its own",
                       previous->path, log->path, setting ? setting->key : fact->key);
    if (self->is_superseded && launch->config.count > 0)
        SB_WARN(log, "%s may be of a later launch, since each one overwrites it", log->name);
    else if (self->run->planned_steps == 0)
        self->run->planned_steps = launch->planned_steps;
    note(log, "");
    return SB_OK;
}

static sb_status merge(merger *self, sb_log *log, const sb_log *previous) {
    const char *mine = self->leader->format->framework, *theirs = log->format->framework;
    if (mine && theirs && !sb_equal(mine, theirs))
        return leave_out(self, log, sb_arena_format(log->arena, "one is from %s and one from %s", mine, theirs));
    return log->format->unit ? merge_results(self, log) : merge_description(self, log, previous);
}

static void place_last_evaluations(sb_launch *run) {
    sb_values *values = &run->values;
    int64_t last = values->count > 0 ? sb_max(values->items[values->count - 1].metric.step, 0) : 0;
    for (int64_t i = 0; i < values->count && values->items[i].metric.step == SB_STEP_AT_THE_END; i++)
        values->items[i].metric.step = last;
    sb_values_sort(values);
}

sb_status sb_merge_sources(sb_sources *sources, int64_t launch_number, const sb_log **leader, sb_launch *run) {
    merger self = {sources, sources->logs, .run = run};
    for (sb_log *log = sources->logs; log; log = log->next)
        self.leader = claim_to_lead(log) > claim_to_lead(self.leader) ? log : self.leader;
    const sb_launch *latest;
    SB_TRY(sb_launch_choose(self.leader, 0, &latest));
    SB_TRY(sb_launch_choose(self.leader, launch_number, &self.chosen));
    self.is_superseded = self.chosen->number < latest->number;
    *run = sb_launch_join(self.leader, self.chosen);
    self.has_own_config = self.leader->format == &sb_detectron2_log && run->config.count > 0;
    note(self.leader, sb_launch_describe(self.leader, self.chosen));

    // Beside a launch that logged nothing, another file's values are those of some other launch.
    bool is_silent = launch_number > 0 && self.chosen->rows == 0;
    for (sb_log *log = sources->logs, *previous = NULL; log; previous = log, log = log->next)
        if (log != self.leader && !(is_silent && log->format->unit))
            SB_TRY(merge(&self, log, previous));
    place_last_evaluations(run);
    *leader = self.leader;
    return sb_arena_status(&sources->arena);
}
