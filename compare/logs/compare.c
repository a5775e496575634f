#include "compare/logs/compare.h"

#include "compare/differences.h"
#include "compare/logs/descriptions.h"
#include "compare/logs/explain.h"

#define ADD_LINE(lines, ...)                                                                                           \
    sb_lines_add(&verdict->arena, &verdict->lines, sb_arena_format(&verdict->arena, __VA_ARGS__))

static void describe_gaps(sb_verdict *verdict, int side) {
    const sb_run *run = verdict->run[side], *other = verdict->run[!side];
    const sb_run_header *header = &run->header;
    for (const sb_entry *remark = header->remarks.items; remark < header->remarks.items + header->remarks.count;
         remark++)
        if (sb_equal(remark->value, SB_REMARK_WARNING))
            ADD_LINE(notes, "in %s, %s", run->path, remark->key);
    if (run->ending.state == SB_RUN_FAILED)
        ADD_LINE(coverage, "%s failed: %s", run->path, run->ending.reason);
    if (run->metric_count > 0 && header->log.steps < other->header.log.steps &&
        sb_equal(header->log.unit, other->header.log.unit))
        ADD_LINE(coverage, "the logs of %s end at step %lld, and those of %s at step %lld", run->path,
                 (long long)header->log.steps - 1, other->path, (long long)other->header.log.steps - 1);
}

static void describe_lack(sb_verdict *verdict, int64_t count_a, int64_t count_b, const char *what) {
    if (count_a == 0 && count_b == 0)
        ADD_LINE(coverage, "neither run's files give %s", what);
    else if (count_a == 0 || count_b == 0)
        ADD_LINE(coverage, "the files of %s do not give %s", verdict->run[count_a != 0]->path, what);
}

static void describe_coverage(sb_verdict *verdict, const sb_log_walk *walk) {
    const sb_run *a = verdict->run[0], *b = verdict->run[1];
    if (verdict->finding_count > 0)
        ADD_LINE(coverage, "logs hold no tensors, samples or kernels, so the op is not known, and the runs may have "
                           "parted earlier, between logged steps or below the printed digits");
    else
        ADD_LINE(coverage, "logs cannot prove runs identical: they hold a few rounded numbers, and no weights, "
                           "samples or kernels; 'samebits record' keeps those");
    describe_lack(verdict, a->metric_count, b->metric_count, "losses or results");
    if (a->metric_count > 0 && b->metric_count > 0 && !sb_equal(a->header.log.unit, b->header.log.unit))
        ADD_LINE(coverage, "%s counts %ss and %s counts %ss, so no value was compared", a->path, a->header.log.unit,
                 b->path, b->header.log.unit);
    else if (a->metric_count > 0 && b->metric_count > 0 && !walk->has_training)
        ADD_LINE(coverage,
                 "the logs have no training loss under the same name, at the same step and over the same "
                 "window%s",
                 verdict->whole_runs ? "" : " in that range");
    if (walk->unlike_count > 0)
        ADD_LINE(coverage, "%lld value%s not compared, as %s at step %lld is the %s in %s and the %s in %s",
                 (long long)walk->unlike_count, walk->unlike_count == 1 ? " was" : "s were", walk->unlike.in[0]->name,
                 (long long)walk->unlike.in[0]->step, walk->unlike.in[0]->subject, a->path, walk->unlike.in[1]->subject,
                 b->path);
    if (walk->evaluations_skipped > 0)
        ADD_LINE(coverage, "evaluations were not compared, as their settings differ");
    describe_lack(verdict, a->header.config.count, b->header.config.count, "the config");
    if (a->header.config.count > 0 && b->header.config.count > 0)
        describe_lack(verdict, sb_logged_seed(a) != NULL, sb_logged_seed(b) != NULL, "a seed");
    describe_lack(verdict, a->header.environment.count, b->header.environment.count,
                  "the machine; import the output of 'python -m torch.utils.collect_env' with the logs");
    describe_gaps(verdict, 0);
    describe_gaps(verdict, 1);
}

static bool section_is_same(const sb_verdict *verdict, const char *section) {
    for (int64_t i = 0; i < verdict->differences.count; i++) {
        const sb_difference *item = &verdict->differences.items[i];
        if (sb_equal(item->section, section) && !sb_equal(item->role, SB_ROLE_PLACEMENT))
            return false;
    }
    return true;
}

static void list_what_is_the_same(sb_verdict *verdict) {
    const sb_run_header *a = &verdict->run[0]->header, *b = &verdict->run[1]->header;
    const sb_entry *seed[2] = {sb_logged_seed(verdict->run[0]), sb_logged_seed(verdict->run[1])};
    if (a->config.count > 0 && b->config.count > 0 && section_is_same(verdict, "config"))
        ADD_LINE(same, "the %lld setting%s on record", (long long)a->config.count, a->config.count == 1 ? "" : "s");
    if (seed[0] && seed[1] && sb_equal(seed[0]->value, seed[1]->value) && *seed[0]->value >= '0' &&
        *seed[0]->value <= '9')
        ADD_LINE(same, "seed");
    if (a->environment.count > 0 && b->environment.count > 0 && section_is_same(verdict, "environment"))
        ADD_LINE(same, "the machine as the logs describe it");
}

sb_status sb_compare_logs(sb_verdict *verdict) {
    sb_run *const *run = verdict->run;
    bool first_is_imported = sb_is_imported(&run[0]->header);
    if (first_is_imported != sb_is_imported(&run[1]->header))
        return SB_FAIL(SB_INVALID,
                       "%s was imported from logs and %s was recorded, so they cannot be compared: logs hold smoothed "
                       "and rounded values. Import the logs of both runs, or record both",
                       run[!first_is_imported]->path, run[first_is_imported]->path);
    verdict->whole_runs = verdict->asked_first == 0 && verdict->asked_end == INT64_MAX;
    sb_list_logged_differences(verdict);
    sb_log_walk walk = {0};
    if (sb_equal(run[0]->header.log.unit, run[1]->header.log.unit))
        walk = sb_walk_logs(verdict, !sb_has_difference_of(verdict, SB_ROLE_EVALUATION));
    if (walk.root.in[0])
        SB_TRY(sb_explain_logs(verdict, &walk));
    verdict->outcome = verdict->finding_count > 0 ? SB_DIVERGED : SB_INCOMPLETE;
    describe_coverage(verdict, &walk);
    list_what_is_the_same(verdict);
    return sb_arena_status(&verdict->arena);
}
