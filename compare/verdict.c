#include "compare/verdict.h"

#include "base/integers.h"
#include "base/text.h"
#include "compare/causes.h"
#include "compare/differences.h"
#include "compare/explain.h"
#include "compare/layers.h"
#include "compare/logs/compare.h"
#include "compare/pytorch/compare.h"
#include "compare/report.h"
#include "compare/sample_files.h"
#include "compare/stopping.h"

const char *const sb_outcome_names[] = {"identical", "diverged", "incomplete"};
const char *const sb_confidence_names[] = {"high", "medium", "low"};
const char *const sb_cause_names[] = {
    [SB_CAUSE_SEED] = "seed",
    [SB_CAUSE_RNG_STREAM] = "rng-stream",
    [SB_CAUSE_DATA_ORDER] = "data-order",
    [SB_CAUSE_DATA_CONTENT] = "data-content",
    [SB_CAUSE_WEIGHTS] = "weights",
    [SB_CAUSE_HYPERPARAMETER] = "hyperparameter",
    [SB_CAUSE_PROGRAM] = "program",
    [SB_CAUSE_PRECISION] = "precision",
    [SB_CAUSE_KERNEL] = "kernel",
    [SB_CAUSE_RACE] = "race",
    [SB_CAUSE_UNINITIALIZED] = "uninitialized",
    [SB_CAUSE_RESUME] = "resume",
    [SB_CAUSE_DISTRIBUTION] = "distribution",
    [SB_CAUSE_HARDWARE] = "hardware",
    [SB_CAUSE_UNKNOWN] = "unknown",
};

#define ADD_LINE(lines, ...)                                                                                           \
    sb_lines_add(&verdict->arena, &verdict->lines, sb_arena_format(&verdict->arena, __VA_ARGS__))

static int64_t end_of(const sb_verdict *verdict, int side) {
    return verdict->offset[side] + verdict->run[side]->steps;
}

static bool ended_alike(const sb_verdict *verdict) {
    return verdict->run[0]->ending.state == SB_RUN_COMPLETE && verdict->run[1]->ending.state == SB_RUN_COMPLETE &&
           end_of(verdict, 0) == end_of(verdict, 1);
}

static void describe_endings(sb_verdict *verdict) {
    bool both_stopped = ended_alike(verdict) &&
                        verdict->run[0]->header.planned_steps == verdict->run[1]->header.planned_steps &&
                        verdict->run[0]->ending.stopped_early == verdict->run[1]->ending.stopped_early;
    for (int side = 0; side < 2; side++) {
        const sb_run *run = verdict->run[side];
        long long steps = end_of(verdict, side), planned = run->header.planned_steps;
        if (run->ending.state == SB_RUN_UNFINISHED)
            ADD_LINE(coverage, "%s has %s and no end: it was killed, or is still running", run->path,
                     sb_count_steps(&verdict->arena, run));
        else if (run->ending.state == SB_RUN_INTERRUPTED)
            ADD_LINE(coverage, "%s was interrupted after %s", run->path, sb_count_steps(&verdict->arena, run));
        else if (run->ending.state == SB_RUN_FAILED)
            ADD_LINE(coverage, "%s failed: %s", run->path, run->ending.reason);
        else if (steps < end_of(verdict, !side))
            ADD_LINE(coverage, "%s ends after %lld step%s, and %s has %lld", run->path, steps, steps == 1 ? "" : "s",
                     verdict->run[!side]->path, (long long)end_of(verdict, !side));
        else if (run->ending.stopped_early)
            continue;
        else if (steps < planned && !both_stopped)
            ADD_LINE(coverage, "%s was told to stop after %lld of %lld steps", run->path, steps, planned);
        else if (steps < planned && side == 0)
            ADD_LINE(coverage, "both runs were told to stop after %lld of %lld steps", steps, planned);
    }
}

static void describe_coverage(sb_verdict *verdict, const sb_alignment *alignment) {
    for (int side = 0; side < 2; side++) {
        const sb_entries *remarks = &verdict->run[side]->header.remarks;
        for (int64_t i = 0; i < remarks->count; i++)
            ADD_LINE(notes, "in %s, %s", verdict->run[side]->path, remarks->items[i].key);
    }
    if (alignment->metrics_apart > 0 && verdict->run[0]->ending.best_steps == verdict->run[1]->ending.best_steps)
        ADD_LINE(coverage, "metrics were not compared: the runs evaluated different test data, or by other rules");
    if (alignment->untraced_steps > 0)
        ADD_LINE(coverage, "in %lld of the steps that agree, single ops are not on record in both runs",
                 (long long)alignment->untraced_steps);
    if (verdict->finding_count > 0 && verdict->findings[0].phase != SB_PHASE_EVALUATION)
        ADD_LINE(coverage,
                 "behind the first finding, only samples, settings, layers and TF32 were searched for causes");
}

static bool has_difference(const sb_verdict *verdict, const char *section) {
    for (int64_t i = 0; i < verdict->differences.count; i++) {
        const sb_difference *difference = &verdict->differences.items[i];
        if (sb_equal(difference->section, section) && !sb_equal(difference->role, SB_ROLE_PLACEMENT))
            return true;
    }
    return false;
}

static void list_what_is_the_same(sb_verdict *verdict) {
    sb_run *const *run = verdict->run;
    if (!has_difference(verdict, "config"))
        ADD_LINE(same, "experiment settings");
    if (sb_equal(sb_entries_value(&run[0]->header.config, "seed"), sb_entries_value(&run[1]->header.config, "seed")))
        ADD_LINE(same, "seed");
    if (!has_difference(verdict, "data"))
        ADD_LINE(same, "data");
    bool from_start = verdict->first_step == 0 && verdict->steps_compared > 0;
    if (from_start && (verdict->finding_count == 0 || verdict->findings[0].phase != SB_PHASE_SETUP))
        ADD_LINE(same, "starting weights");
    if (!has_difference(verdict, "environment"))
        ADD_LINE(same, "machine");
}

// The last line of defence: SHA-256 of the final weights does not depend on the fingerprints at all.
static sb_status check_final_weights(sb_verdict *verdict) {
    const char *a = verdict->run[0]->ending.weights_sha256, *b = verdict->run[1]->ending.weights_sha256;
    if (sb_equal(a, b))
        return SB_OK;
    sb_finding finding = sb_finding_at(verdict->run[0]->steps - 1, SB_PHASE_OPTIMIZER);
    finding.observed = "Every step's hashes agree, and the final weights do not.";
    finding.reason = "the weights changed after the last step, or one of the files was altered";
    finding.advice = "repeat both runs, and compare their safetensors files";
    finding.confidence = SB_LOW;
    sb_cite_values(verdict, &finding, "weights_sha256", a, b);
    return sb_add_finding(verdict, finding);
}

static sb_status find_causes(sb_verdict *verdict, const sb_alignment *alignment, bool to_the_end) {
    int64_t effect = alignment->first_effect, state = alignment->first_state;
    if (alignment->first_hidden >= 0 && (effect < 0 || alignment->first_hidden < state))
        SB_TRY(sb_explain_hidden(verdict, alignment->first_hidden));
    if (alignment->metric[0] && (effect < 0 || alignment->metric[0]->step < state))
        SB_TRY(sb_explain_metric(verdict, alignment));
    if (effect >= 0)
        SB_TRY(sb_explain_divergence(verdict, alignment));
    if (verdict->finding_count == 0)
        SB_TRY(sb_explain_stopping(verdict, to_the_end));
    if (verdict->finding_count == 0 && to_the_end)
        SB_TRY(check_final_weights(verdict));
    return SB_OK;
}

static sb_status compare_engine_runs(sb_verdict *verdict, int64_t first, int64_t end, bool to_the_end) {
    sb_alignment alignment;
    SB_TRY(sb_align(verdict->run, first, end, verdict->root_only, &alignment));
    verdict->steps_compared = sb_max(end - first, 0);
    verdict->growth = alignment.growth;
    verdict->metrics_compared = alignment.metrics_compared;
    if (verdict->steps_compared > 0)
        SB_TRY(find_causes(verdict, &alignment, to_the_end));
    describe_coverage(verdict, &alignment);
    list_what_is_the_same(verdict);
    if (verdict->finding_count == 0 && has_difference(verdict, "data"))
        ADD_LINE(notes, "the runs' data is not the same, though no compared step shows it; see the differences");
    return SB_OK;
}

static sb_status compare(sb_run *a, sb_run *b, int64_t first, int64_t end, bool root_only, sb_verdict *verdict) {
    *verdict = (sb_verdict){.run = {a, b},
                            .asked_first = first,
                            .asked_end = end,
                            .root_only = root_only,
                            .first_step = first,
                            .first_unmatched = {-1, -1}};
    if (sb_is_imported(&a->header) || sb_is_imported(&b->header))
        return sb_compare_logs(verdict);
    bool is_pytorch = sb_is_pytorch(&a->header);
    if (is_pytorch != sb_is_pytorch(&b->header))
        return SB_FAIL(SB_INVALID, "%s was recorded from PyTorch and %s by the engine, so they cannot be compared",
                       verdict->run[!is_pytorch]->path, verdict->run[is_pytorch]->path);
    if (is_pytorch)
        SB_TRY(sb_find_offsets(verdict));
    int64_t common = sb_min(end_of(verdict, 0), end_of(verdict, 1));
    bool to_the_end = ended_alike(verdict) && end >= common;
    sb_pair_layers(&verdict->arena, verdict->run, verdict->layers);
    verdict->differences = sb_list_differences(&verdict->arena, verdict->run, verdict->layers);
    describe_endings(verdict);
    SB_TRY(sb_compare_sample_files(verdict));
    SB_TRY(is_pytorch ? sb_compare_pytorch(verdict, first, end, to_the_end)
                      : compare_engine_runs(verdict, first, sb_min(end, common), to_the_end));

    // Equal steps make equal chains, which the reader has checked against each file's run digest.
    int64_t asked = (to_the_end ? common : end) - first;
    bool covered = verdict->steps_compared > 0 && verdict->steps_compared == asked && verdict->first_step == first;
    verdict->is_covered = covered;
    verdict->whole_runs = verdict->first_step == 0 && (end == INT64_MAX || to_the_end);
    verdict->outcome = verdict->finding_count > 0 ? SB_DIVERGED : covered ? SB_IDENTICAL : SB_INCOMPLETE;
    if (!covered && end != INT64_MAX)
        ADD_LINE(coverage, "steps %lld to %lld were asked for, and the runs have %lld in common", (long long)first,
                 (long long)end - 1, (long long)common);
    if (verdict->finding_count > 0 && verdict->findings[0].step < first)
        ADD_LINE(coverage, "the runs had parted before step %lld, where the range begins", (long long)first);
    return sb_arena_status(&verdict->arena);
}

sb_status sb_compare(sb_run *a, sb_run *b, int64_t first, int64_t end, sb_verdict *verdict) {
    return compare(a, b, first, end, false, verdict);
}

sb_status sb_compare_to_root(sb_run *a, sb_run *b, int64_t first, int64_t end, sb_verdict *verdict) {
    return compare(a, b, first, end, true, verdict);
}

void sb_verdict_release(sb_verdict *verdict) {
    sb_arena_release(&verdict->arena);
}
