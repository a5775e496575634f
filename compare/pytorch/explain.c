#include "compare/pytorch/explain.h"

#include "base/integers.h"
#include "base/numbers.h"
#include "compare/pytorch/blame.h"

// By the step's settings, which say in the user's terms what the op's arguments say in PyTorch's.
static bool blame_settings(const sb_pair *pair, const sb_parting *at, const sb_step_record record[2],
                           sb_finding *finding) {
    if (sb_either_says(at, "~of=optimizer"))
        return sb_blame_optimizer_kind(pair, record, finding) || sb_blame_optimizer_settings(pair, record, finding);
    return !sb_is_same_call(pair, at) && finding->phase == SB_PHASE_FORWARD && sb_blame_mode(pair, record, finding);
}

static bool blame_collective(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    for (int side = 0; side < 2; side++) {
        if (at->node[side] && sb_is_exchange(at->node[side])) {
            finding->phase = SB_PHASE_REDUCE;
            sb_cite(pair->verdict, finding, SB_ROLE_RANKS);
            sb_cite(pair->verdict, finding, SB_ROLE_KERNELS " collective");
            sb_cite_shapes(pair, at, "bucket", finding);
            return sb_conclude(
                finding, SB_CAUSE_DISTRIBUTION,
                "each rank computes the same in both runs, and what they exchange is combined differently",
                "use the same backend, bucket size and communication hooks in both runs");
        }
    }
    return false;
}

static sb_status blame(const sb_pair *pair, const sb_parting *at, int64_t data_step, sb_finding *finding) {
    sb_step_record both[2],
        *record = finding->step >= pair->offset[0] + pair->offset[1] && finding->step < pair->end ? both : NULL;
    if (record)
        SB_TRY(sb_pair_read_step(pair, finding->step, pair->arena, record));
    bool at_start = sb_most_telling(at)->feeds & SB_FEEDS_PARAMETER;
    if (sb_blame_memory(pair, at, finding) || (!at_start && sb_blame_ranks(pair, finding)) ||
        blame_collective(pair, at, finding) || sb_blame_precision(pair, at, finding))
        return SB_OK;
    SB_TRY(at_start ? sb_blame_start(pair, at, finding) : sb_blame_entry(pair, at, data_step, finding));
    if (sb_is_explained(finding) || (record && blame_settings(pair, at, record, finding)) ||
        sb_either(at, SB_OP_UNSEEN))
        return SB_OK;
    if (!at->is_match) {
        sb_blame_other_ops(pair, at, record, finding);
    } else if (!sb_blame_op_arguments(pair, at->node[0], at->node[1], finding)) {
        SB_TRY(sb_blame_streams(pair, at, finding));
        if (sb_is_explained(finding))
            return SB_OK;
        if (sb_cite_shapes(pair, at, "shape", finding)) {
            sb_conclude(finding, SB_CAUSE_HYPERPARAMETER, "the tensor has another shape or dtype",
                        "give it the same in both runs");
        } else if (!sb_is_op(at->node[0], SB_OP_VIEW) && !sb_blame_exact_op(pair, at, finding)) {
            sb_blame_rounding(pair, at, finding);
        }
    }
    return SB_OK;
}

static bool is_about_data(const sb_parting *at, const sb_finding *finding) {
    const sb_flow_op *node = sb_most_telling(at);
    return node->feeds & SB_FEEDS_MODEL || (finding->phase == SB_PHASE_DATA && !*node->record->place) ||
           sb_either(at, SB_OP_BATCH) || sb_either(at, SB_OP_SAMPLER) || finding->cause == SB_CAUSE_DATA_CONTENT ||
           finding->cause == SB_CAUSE_DATA_ORDER;
}

// Gives a finding with no op if there is no root on record.
static sb_status explain(const sb_pair *pair, int64_t step, sb_goal goal, sb_finding *finding) {
    enum { MOST_HOPS = 8 };
    sb_parting at;
    SB_TRY(sb_find_parting(pair, step, goal, &at));
    *finding = sb_finding_at(step, SB_PHASE_FORWARD);
    bool followed = sb_parting_node(&at);
    for (int hop = 0; followed && hop < MOST_HOPS; hop++) {
        *finding = sb_locate(pair, &at);
        finding->confidence = hop > 0 ? SB_MEDIUM : SB_HIGH;
        SB_TRY(blame(pair, &at, step, finding));
        if (is_about_data(&at, finding)) { // which counts from when it is used
            finding->phase = finding->phase == SB_PHASE_SETUP ? SB_PHASE_DATA : finding->phase;
            finding->step = step;
        }
        SB_TRY(sb_look_for_steering(pair, &at, finding, &followed));
    }
    return SB_OK;
}

static void admit_ignorance(sb_finding *finding) {
    if (sb_is_explained(finding))
        return;
    finding->confidence = SB_LOW;
    finding->reason =
        finding->op ? "the difference comes from code whose ops were not seen" : "the steps' records do not show why";
    finding->advice =
        finding->op
            ? "record both runs with torch 2, and without torch.compile, CUDA graphs or extensions at this place"
            : "record both runs again with their ops";
}

static const char *capture_command(const sb_pair *pair, int64_t step) {
    return SB_SAY(pair, "samebits record --detail ops:%lld:%lld --steps %lld -- COMMAND",
                  (long long)sb_max(step - 1, 0), (long long)step + 1, (long long)step + 1);
}

static bool have_same_grain(const sb_pair *pair) {
    return sb_starts_with(sb_entries_value(&pair->run[0]->header.environment, "torch"), "1.") ==
           sb_starts_with(sb_entries_value(&pair->run[1]->header.environment, "torch"), "1.");
}

sb_status sb_explain_training(const sb_pair *pair, int64_t step, sb_finding *finding) {
    *finding = sb_finding_at(step, SB_PHASE_FORWARD);
    if (have_same_grain(pair))
        SB_TRY(explain(pair, step, (sb_goal){0}, finding));
    if (finding->phase == SB_PHASE_EVALUATION) // a call without gradients that training depends on
        finding->phase = SB_PHASE_FORWARD;
    if (!sb_is_explained(finding))
        SB_TRY(sb_explain_by_step(pair, step, finding));
    if (!finding->op && have_same_grain(pair))
        finding->capture = capture_command(pair, step);
    admit_ignorance(finding);
    SB_TRY(sb_blame_resume(pair, finding));
    sb_weigh_exact_mode(pair, finding);
    return SB_OK;
}

static void describe_score(const sb_pair *pair, sb_finding *finding) {
    const char *value[2];
    for (int side = 0; side < 2; side++) {
        const sb_metric_record *score =
            sb_run_find_metric(pair->run[side], finding->step - pair->offset[side], finding->site.place);
        value[side] = score ? SB_SAY(pair, "%s", sb_format_real(score->value).text) : NULL;
    }
    if (value[0] && value[1])
        sb_cite_values(pair->verdict, finding, finding->site.place, value[0], value[1]);
    finding->observed = "The weights and the model's outputs are the same bits, and the score is not.";
    finding->reason = "it is computed outside torch";
    finding->advice = "compare the labels, the metric's code and the versions of the packages that compute it";
    finding->site.place = NULL; // it has no tensors
}

sb_status sb_explain_result(const sb_pair *pair, int64_t step, sb_goal goal, sb_finding *finding) {
    *finding = sb_finding_at(step, SB_PHASE_EVALUATION);
    if (have_same_grain(pair))
        SB_TRY(explain(pair, step, goal, finding));
    if (!finding->op) {
        finding->observed = "";
        finding->capture = capture_command(pair, step);
    }
    finding->observed = SB_SAY(
        pair, "%s %s",
        goal.has_values ? "The steps so far agree, but an evaluation, a saved tensor or a copy of the weights does not."
                        : "Every step agrees, and the weights at the end do not.",
        finding->observed);
    // It follows the update before.
    if (finding->step == step && finding->phase != SB_PHASE_SETUP) {
        finding->phase = goal.has_values ? SB_PHASE_EVALUATION : SB_PHASE_OPTIMIZER;
        finding->step = sb_max(step - 1, 0);
    }
    finding->step = sb_min(finding->step, pair->end - 1);
    admit_ignorance(finding);
    if (finding->site.place && sb_equal(finding->site.op, SB_OP_SCORE))
        describe_score(pair, finding);
    sb_weigh_exact_mode(pair, finding);
    return SB_OK;
}
