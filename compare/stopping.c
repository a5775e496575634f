#include "compare/stopping.h"

#include "compare/causes.h"
#include "compare/differences.h"

// Whether the other run came to where this one stopped, and saw no reason to.
static bool stopped_alone(const sb_run *run, const sb_run *other) {
    bool was_cut_there = other->steps == run->steps && other->ending.state == SB_RUN_COMPLETE &&
                         !other->ending.stopped_early && other->header.planned_steps > run->steps;
    return run->ending.stopped_early && (other->steps > run->steps || was_cut_there);
}

static long long kept_steps(const sb_run *run) {
    return run->ending.best_steps > 0 ? run->ending.best_steps : run->steps;
}

// Held-out samples are among the training files.
static bool cite_validation_data(sb_verdict *verdict, sb_finding *finding) {
    bool is_held_out = sb_find_data(&verdict->run[0]->header, "validation_split");
    bool differs = sb_cite(verdict, finding, SB_ROLE_VALIDATION_CONTENT);
    return (is_held_out && sb_cite(verdict, finding, SB_ROLE_TRAIN_CONTENT)) || differs;
}

static sb_status add_finding(sb_verdict *verdict, int64_t steps, const char *observed) {
    sb_finding finding = sb_finding_at(steps - 1, SB_PHASE_EVALUATION);
    finding.op = "early_stopping";
    finding.where = "validation";
    finding.observed = observed;
    if (sb_cite(verdict, &finding, SB_ROLE_STOPPING)) {
        sb_conclude(&finding, SB_CAUSE_HYPERPARAMETER, "the rules for stopping early differ",
                    "give both runs the same train.early_stopping");
    } else if (cite_validation_data(verdict, &finding)) {
        sb_conclude(&finding, SB_CAUSE_DATA_CONTENT, "the validation data is not the same",
                    "give both runs the same copy of the data");
    } else {
        finding.confidence = SB_LOW;
        sb_conclude(&finding, SB_CAUSE_UNKNOWN, "the rules for stopping early are the same in both",
                    "compare the validation metrics and the held-out samples of the runs");
    }
    return sb_add_finding(verdict, finding);
}

sb_status sb_explain_stopping(sb_verdict *verdict, bool to_the_end) {
    sb_run *const *run = verdict->run;
    for (int side = 0; side < 2; side++)
        if (verdict->asked_end > run[side]->steps && stopped_alone(run[side], run[!side]))
            return add_finding(
                verdict, run[side]->steps,
                sb_arena_format(&verdict->arena, "Every step agrees, and only %s stops early here.", run[side]->path));
    if (!to_the_end || kept_steps(run[0]) == kept_steps(run[1]))
        return SB_OK;
    return add_finding(
        verdict, run[0]->steps,
        sb_arena_format(&verdict->arena,
                        "Every step agrees, but %s keeps the weights after %lld steps, and %s those after %lld.",
                        run[0]->path, kept_steps(run[0]), run[1]->path, kept_steps(run[1])));
}
