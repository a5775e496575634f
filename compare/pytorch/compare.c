#include "compare/pytorch/compare.h"

#include <stdlib.h>

#include "base/integers.h"
#include "compare/align.h"
#include "compare/pytorch/blame.h"
#include "compare/pytorch/explain.h"
#include "compare/pytorch/results.h"

#define ADD_LINE(pair, lines, ...) sb_lines_add((pair)->arena, &(pair)->verdict->lines, SB_SAY(pair, __VA_ARGS__))

enum { MOST_NOTE_SEARCHES = 3 };

// Steps are -1 for never.
typedef struct {
    int64_t first_effect; // what the run digest covers differs
    int64_t untraced_steps;
    int note_searches;
    sb_result_tally results;
} survey;

// A run that starts from the weights which the other has after some step is compared from there on.
static sb_status find_offset(sb_pair *pair, int side) {
    sb_step_record mine, theirs;
    SB_TRY(sb_run_read_step(pair->run[side], 0, pair->arena, &mine));
    SB_TRY(sb_run_read_step(pair->run[!side], 0, pair->arena, &theirs));
    const char *start = sb_word_value(pair->arena, mine.settings, "start"),
               *other = sb_word_value(pair->arena, theirs.settings, "start");
    if (!start || !other || sb_equal(start, other))
        return SB_OK;
    uint64_t weights = strtoull(start, NULL, 16);
    for (int64_t step = 0; step + 1 < pair->run[!side]->steps && pair->offset[side] == 0; step++)
        if (pair->run[!side]->weights[step] == weights)
            pair->offset[side] = step + 1;
    if (pair->offset[side] > 0)
        ADD_LINE(pair, coverage,
                 "%s starts from the weights that %s has before step %lld, and its steps are counted from there",
                 pair->run[side]->path, pair->run[!side]->path, (long long)pair->offset[side]);
    return SB_OK;
}

sb_status sb_find_offsets(sb_verdict *verdict) {
    sb_pair pair = {verdict, &verdict->arena, {verdict->run[0], verdict->run[1]}};
    for (int side = 0; side < 2 && pair.run[0]->steps > 0 && pair.run[1]->steps > 0 && pair.offset[0] == 0; side++) {
        SB_TRY(find_offset(&pair, side));
        verdict->offset[side] = pair.offset[side];
    }
    return SB_OK;
}

static sb_status line_up(sb_pair *pair, int64_t first, int64_t end) {
    for (int side = 0; side < 2; side++)
        SB_TRY(sb_run_count_shards(pair->run[side], &pair->shards[side]));
    pair->first = sb_max(first, pair->offset[0] + pair->offset[1]);
    pair->end = sb_min(end, sb_min(pair->run[0]->steps + pair->offset[0], pair->run[1]->steps + pair->offset[1]));
    pair->verdict->first_step = pair->first;
    pair->verdict->steps_compared = sb_max(pair->end - pair->first, 0);
    return SB_OK;
}

static sb_status look_for_dead_end(const sb_pair *pair, int64_t step, sb_arena *arena, survey *seen) {
    sb_trace_summary summary[2];
    for (int side = 0; side < 2; side++)
        SB_TRY(sb_run_summarize_trace(pair->run[side], step - pair->offset[side], &summary[side]));
    bool traced = summary[0].has_ops && summary[1].has_ops;
    seen->untraced_steps += !traced;
    if (!traced || summary[0].values == summary[1].values || seen->note_searches++ >= MOST_NOTE_SEARCHES)
        return SB_OK;
    const sb_flow_op *node;
    SB_TRY(sb_find_dead_end(pair, step, arena, &node));
    if (node) {
        ADD_LINE(pair, notes, "in step %lld the output of %s (%s) differs, and reaches no weight or loss there",
                 (long long)step, sb_where(pair, node), node->op);
        seen->note_searches = MOST_NOTE_SEARCHES;
    }
    return SB_OK;
}

static sb_status survey_step(const sb_pair *pair, int64_t step, sb_arena *arena, survey *seen) {
    sb_step_record record[2];
    SB_TRY(sb_pair_read_step(pair, step, arena, record));
    sb_follow_growth(&pair->verdict->growth, step, record[0].loss, record[1].loss);
    if (seen->first_effect < 0 && sb_digest_differs(record))
        seen->first_effect = step;
    if (seen->first_effect >= 0)
        return SB_OK;
    // What a step holds of results comes before its training, so the first step's belong to the range before.
    if (step > pair->first || step == 0)
        SB_TRY(sb_tally_results(pair, step, arena, &seen->results));
    return seen->results.step < 0 ? look_for_dead_end(pair, step, arena, seen) : SB_OK;
}

static sb_status survey_steps(const sb_pair *pair, survey *seen) {
    *seen = (survey){.first_effect = -1, .results.step = -1};
    for (int64_t step = pair->first; step <= pair->end; step++) {
        sb_arena arena = {0};
        sb_status status = step < pair->end         ? survey_step(pair, step, &arena, seen)
                           : seen->first_effect < 0 ? sb_tally_results(pair, step, &arena, &seen->results)
                                                    : SB_OK;
        sb_arena_release(&arena);
        SB_TRY(status);
        if (pair->verdict->root_only && (seen->first_effect >= 0 || seen->results.step >= 0))
            break;
    }
    return SB_OK;
}

// The metrics of a PyTorch run that have no subject are the named parts of its loss.
static sb_status follow_parts(const sb_pair *pair) {
    sb_verdict *verdict = pair->verdict;
    const sb_run *a = pair->run[0], *b = pair->run[1];
    for (int64_t i = 0, j = 0, capacity = 0; i < a->metric_count && j < b->metric_count;) {
        const sb_metric_record *left = &a->metrics[i], *right = &b->metrics[j];
        int64_t step = left->step + pair->offset[0], ahead = step - right->step - pair->offset[1];
        int64_t order = ahead != 0 ? ahead : strcmp(left->name, right->name), part = 0;
        i += order <= 0;
        j += order >= 0;
        if (order != 0 || *left->subject || step < pair->first || step >= pair->end)
            continue;
        while (part < verdict->part_count && !sb_equal(verdict->parts[part].name, left->name))
            part++;
        if (!sb_arena_reserve(pair->arena, &verdict->parts, &capacity, part + 1, sizeof(sb_growth)))
            return SB_NO_MEMORY;
        if (part == verdict->part_count)
            verdict->parts[verdict->part_count++] = (sb_growth){left->name, -1};
        sb_follow_growth(&verdict->parts[part], step, left->value, right->value);
    }
    return SB_OK;
}

static sb_status find_causes(const sb_pair *pair, const survey *seen, bool to_the_end) {
    sb_verdict *verdict = pair->verdict;
    sb_finding finding;
    if (seen->results.step >= 0) {
        SB_TRY(sb_explain_result(pair, seen->results.step, seen->results.goal, &finding));
        SB_TRY(sb_add_finding(verdict, finding));
    }
    if (seen->first_effect >= 0) {
        SB_TRY(sb_explain_training(pair, seen->first_effect, &finding));
        if (verdict->finding_count > 0 && verdict->findings->cause == finding.cause)
            ADD_LINE(pair, notes, "the same cause reaches training in step %lld", (long long)seen->first_effect);
        else
            SB_TRY(sb_add_finding(verdict, finding));
        if (sb_only_one_is_exact(pair)) {
            ADD_LINE(pair, coverage, "only one run is exact, so nothing behind the first finding was searched");
            return SB_OK;
        }
        ADD_LINE(pair, coverage,
                 "behind the first finding every tensor differs, which hides any further rounding, race or unwritten "
                 "memory; samples, seeds, settings and lasting changes to the ops were still searched");
        return verdict->root_only ? SB_OK : sb_look_behind(pair, &finding);
    }
    const char *a = pair->run[0]->ending.weights_sha256, *b = pair->run[1]->ending.weights_sha256;
    if (verdict->finding_count > 0 || !to_the_end || !*a || !*b || sb_equal(a, b))
        return SB_OK;
    SB_TRY(sb_explain_result(pair, pair->end, (sb_goal){0}, &finding));
    sb_cite_values(verdict, &finding, "weights_sha256", a, b);
    return sb_add_finding(verdict, finding);
}

static void describe_coverage(const sb_pair *pair, const survey *seen) {
    for (int side = 0; side < 2; side++) {
        const sb_entries *remarks = &pair->run[side]->header.remarks;
        for (const sb_entry *remark = remarks->items; remark < remarks->items + remarks->count; remark++) {
            bool in_both = sb_entries_find(&pair->run[!side]->header.remarks, remark->key);
            bool is_warning = sb_equal(remark->value, SB_REMARK_WARNING);
            bool is_explained =
                is_warning && pair->verdict->finding_count > 0 && pair->verdict->findings->cause == SB_CAUSE_SEED;
            if (!(in_both && side == 1) && !is_explained)
                sb_lines_add(pair->arena, is_warning ? &pair->verdict->notes : &pair->verdict->coverage,
                             SB_SAY(pair, "in %s, %s", in_both ? "both runs" : pair->run[side]->path, remark->key));
        }
        if (seen->results.unmatched[side] > 0)
            ADD_LINE(pair, coverage,
                     "%s has %lld result%s, such as evaluations or saved tensors, that %s has not for the same step "
                     "and samples",
                     pair->run[side]->path, (long long)seen->results.unmatched[side],
                     seen->results.unmatched[side] > 1 ? "s" : "", pair->run[!side]->path);
    }
    if (seen->untraced_steps > 0)
        ADD_LINE(pair, coverage, "in %lld of the steps that agree, single ops are not on record in both runs",
                 (long long)seen->untraced_steps);
}

static bool have_same_entries(const sb_entries *a, const sb_entries *b, const char *unless) {
    bool same = a->count == b->count && a->count > 0;
    for (int64_t i = 0; same && i < a->count; i++)
        same = sb_equal(a->items[i].value, sb_entries_value(b, a->items[i].key)) &&
               !(unless && sb_equal(a->items[i].value, unless));
    return same;
}

static sb_status list_what_is_the_same(const sb_pair *pair) {
    const sb_run_header *a = &pair->run[0]->header, *b = &pair->run[1]->header;
    sb_step_record record[2];
    SB_TRY(sb_pair_read_step(pair, pair->first, pair->arena, record));
    const char *start[2] = {sb_word_value(pair->arena, record[0].settings, "start"),
                            sb_word_value(pair->arena, record[1].settings, "start")};
    if (have_same_entries(&a->config, &b->config, NULL))
        ADD_LINE(pair, same, "config");
    if (have_same_entries(&a->seeds, &b->seeds, SB_UNSEEDED))
        ADD_LINE(pair, same, "seeds");
    if (start[0] && start[1] && sb_equal(start[0], start[1]))
        ADD_LINE(pair, same, "starting weights");
    if (have_same_entries(&a->environment, &b->environment, NULL))
        ADD_LINE(pair, same, "machine and packages");
    return SB_OK;
}

sb_status sb_compare_pytorch(sb_verdict *verdict, int64_t first, int64_t end, bool to_the_end) {
    sb_pair pair = {
        verdict, &verdict->arena, {verdict->run[0], verdict->run[1]}, {verdict->offset[0], verdict->offset[1]}};
    survey seen = {0};
    verdict->growth = (sb_growth){.one_percent_step = -1};
    SB_TRY(line_up(&pair, first, end));
    if (verdict->steps_compared > 0) {
        SB_TRY(survey_steps(&pair, &seen));
        if (!verdict->root_only)
            SB_TRY(follow_parts(&pair));
        SB_TRY(find_causes(&pair, &seen, to_the_end));
        SB_TRY(list_what_is_the_same(&pair));
    }
    verdict->metrics_compared = seen.results.compared;
    for (int side = 0; side < 2; side++)
        if (seen.results.unmatched[side] > 0)
            verdict->first_unmatched[side] = seen.results.first_unmatched[side];
    describe_coverage(&pair, &seen);
    return SB_OK;
}
