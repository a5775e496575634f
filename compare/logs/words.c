#include "compare/logs/words.h"

#include "base/integers.h"

const char *sb_logs_unit(const sb_verdict *verdict) {
    const char *unit = verdict->run[0]->header.log.unit;
    return *unit && sb_equal(unit, verdict->run[1]->header.log.unit) ? unit : NULL;
}

const char *sb_logs_headline(sb_page *page, const sb_verdict *verdict) {
    const sb_log_extent *a = &verdict->run[0]->header.log, *b = &verdict->run[1]->header.log;
    long long count = verdict->steps_compared;
    if (verdict->outcome != SB_DIVERGED && count == 0)
        return "INCOMPLETE: the logs have no value to compare";
    if (verdict->outcome != SB_DIVERGED)
        return SB_PIECE(page, "INCOMPLETE: the logs agree, as printed, at the %lld %s%s that both have%s", count,
                        a->unit, count == 1 ? "" : "s", verdict->whole_runs ? "" : " in that range");
    const sb_finding *root = verdict->findings;
    return SB_PIECE(page, "DIVERGED at step %lld of %lld (%s %lld in %s), %s", (long long)root->step,
                    (long long)sb_max(a->steps, b->steps), a->unit, (long long)root->step + a->first_number,
                    a->first_number == b->first_number ? "the logs" : verdict->run[0]->path, root->where);
}

const char *sb_logs_state(sb_page *page, const sb_run *run) {
    const sb_run_header *header = &run->header;
    const char *state = SB_PIECE(page, "%s: imported from %s%slogs", run->path, header->mode, *header->mode ? " " : "");
    if (run->metric_count == 0)
        return SB_PIECE(page, "%s, with no losses or results", state);
    const char *plan = header->planned_steps > 0 ? SB_PIECE(page, " of %lld", (long long)header->planned_steps) : "";
    const char *ending =
        run->ending.state == SB_RUN_UNFINISHED ? "with no sign of an end" : sb_run_state_names[run->ending.state];
    return SB_PIECE(page, "%s, %lld%s %s%s, %s", state, (long long)header->log.steps, plan, header->log.unit,
                    header->log.steps == 1 && !*plan ? "" : "s", ending);
}
