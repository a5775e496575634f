#include "compare/pytorch/explain.h"

#include <math.h>

#include "base/integers.h"
#include "compare/pytorch/blame.h"

static const sb_flow_op *either(const sb_parting *at, const char *op) {
    return sb_is_op(at->node[0], op) ? at->node[0] : sb_is_op(at->node[1], op) ? at->node[1] : NULL;
}

static bool either_says(const sb_parting *at, const char *word) {
    return (at->node[0] && strstr(at->node[0]->record->arguments, word)) ||
           (at->node[1] && strstr(at->node[1]->record->arguments, word));
}

static bool is_same_call(const sb_pair *pair, const sb_parting *at) {
    return at->is_match &&
           sb_differing_arguments(pair->arena, at->node[0]->record->arguments, at->node[1]->record->arguments, false)
                   .count == 0;
}

static const char *observe(const sb_pair *pair, const sb_parting *at, double size) {
    const sb_flow_op *a = at->node[0], *b = at->node[1];
    if (!a || !b)
        return SB_SAY(pair, "Everything before it is the same bits, and only %s has this op.", pair->run[!a]->path);
    if (!sb_equal(a->op, b->op))
        return SB_SAY(pair, "Everything before it is the same bits. Where %s has %s, %s has %s.", pair->run[0]->path,
                      a->op, pair->run[1]->path, b->op);
    const char *gap = isnan(size) ? "differs" : SB_SAY(pair, "differs by about %.0e of its norm", size);
    if (at->value[0] && at->value[1] && !sb_equal(at->value[0]->shape, at->value[1]->shape))
        gap = SB_SAY(pair, "is %s in one run and %s in the other", at->value[0]->shape, at->value[1]->shape);
    if (sb_is_op(a, SB_OP_SAMPLER))
        return "The loader delivers other samples.";
    if (!sb_is_torch_op(a) || a->input_count == 0 || a->inputs[0]->is_generator)
        return SB_SAY(pair, "This is the first tensor that matters and differs. It %s.", gap);
    if (!at->is_match)
        return SB_SAY(pair, "The op has other operands. The output %s.", gap);
    return SB_SAY(pair, "The inputs %sare the same bits. The output %s.",
                  is_same_call(pair, at) ? "and arguments " : "", gap);
}

// A constant that only one run makes is of less interest than the op that it is made for.
static const sb_flow_op *most_telling(const sb_parting *at) {
    for (const char *const *op = (const char *const[]){SB_OP_UNWRITTEN, SB_OP_LOADED, SB_OP_CHANGED, NULL}; *op; op++)
        if (either(at, *op))
            return either(at, *op);
    return at->node[0] && at->node[1] && !*at->node[0]->place && *at->node[1]->place ? at->node[1]
                                                                                     : sb_parting_node(at);
}

static sb_finding locate(const sb_pair *pair, const sb_parting *at) {
    const sb_flow_op *node = most_telling(at);
    sb_finding finding = sb_finding_at(sb_max(at->flow[0].step, at->flow[1].step), node->record->phase);
    finding.shard = pair->shards[0] > 1 || pair->shards[1] > 1 ? at->flow[0].shard : -1;
    finding.op = node->op;
    finding.where = sb_where(pair, node);
    if (node->feeds & SB_FEEDS_MODEL && !sb_is_op(node, SB_OP_BATCH) && !sb_is_op(node, SB_OP_SAMPLER))
        finding.where = SB_SAY(pair, "model input, %s", finding.where);
    else if (sb_is_op(node, SB_OP_EXTERNAL) && *node->place && !(node->feeds & SB_FEEDS_PARAMETER))
        finding.where = SB_SAY(pair, "input of %s", finding.where);
    if (node->feeds & SB_FEEDS_PARAMETER)
        finding.phase = SB_PHASE_SETUP;
    const sb_flow_value *a = at->value[0], *b = at->value[1];
    const char *sizes[2] = {a ? strchr(a->shape, '[') : NULL, b ? strchr(b->shape, '[') : NULL};
    if (sizes[0] && sizes[1] && sb_equal(sizes[0], sizes[1]) && a->sketch && b->sketch)
        finding.size = sb_sketch_distance(a->sketch, b->sketch);
    finding.observed = observe(pair, at, finding.size);
    return finding;
}

static bool blame_memory(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    const sb_flow_op *node = most_telling(at);
    const char *source = sb_is_op(node, SB_OP_UNWRITTEN) ? node->record->source : NULL;
    bool other_slice = at->is_match && !is_same_call(pair, at);
    for (int side = 0; side < 2 && !source && !other_slice; side++)
        source = at->node[side] ? sb_word_value(pair->arena, at->node[side]->record->arguments, "unwritten") : NULL;
    if (!source)
        return false;
    sb_cite_values(pair->verdict, finding, "made by torch.empty or the like at", source, source);
    return sb_conclude(finding, SB_CAUSE_UNINITIALIZED,
                       SB_SAY(pair, "%s was never written before it was read",
                              sb_is_op(node, SB_OP_UNWRITTEN) ? "the tensor" : "part of the tensor"),
                       SB_SAY(pair, "fill the tensor that is made at %s, or make it with torch.zeros", source));
}

// For a root that decides a parameter's first value.
static sb_status blame_start(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    int64_t count[2] = {sb_flow_count(&at->flow[0], SB_OP_PARAMETER, SB_FEEDS_DIGEST),
                        sb_flow_count(&at->flow[1], SB_OP_PARAMETER, SB_FEEDS_DIGEST)};
    if (count[0] != count[1] && count[0] > 0 && count[1] > 0) {
        sb_cite_values(pair->verdict, finding, "parameters and buffers in use",
                       SB_SAY(pair, "%lld", (long long)count[0]), SB_SAY(pair, "%lld", (long long)count[1]));
        sb_conclude(finding, SB_CAUSE_PROGRAM, "the models have other layers", "build the same model in both runs");
        if (at->node[count[1] > count[0]])
            finding->where = sb_where(pair, at->node[count[1] > count[0]]);
        return SB_OK;
    }
    if (at->is_match && at->value[0] && at->value[1] && !sb_equal(at->value[0]->shape, at->value[1]->shape)) {
        sb_cite_values(pair->verdict, finding, "shape", at->value[0]->shape, at->value[1]->shape);
        sb_conclude(finding, SB_CAUSE_HYPERPARAMETER, "the layer has another size",
                    "build the same model in both runs");
        return SB_OK;
    }
    if (!either(at, SB_OP_LOADED) && !either(at, SB_OP_EXTERNAL) && !either(at, SB_OP_CHANGED))
        return SB_OK;
    SB_TRY(sb_blame_streams(pair, at, finding));
    if (sb_is_explained(finding)) {
        finding->confidence = SB_MEDIUM;
        return SB_OK;
    }
    const char *said[2];
    for (int side = 0; side < 2; side++)
        said[side] = at->value[side] && !sb_is_torch_op(at->node[side])
                         ? SB_SAY(pair, "%016llx", (unsigned long long)at->value[side]->hash)
                         : "not loaded";
    sb_cite_values(pair->verdict, finding, SB_SAY(pair, "hash of %s", most_telling(at)->place), said[0], said[1]);
    const char *how = either_says(at, "load_state_dict") ? " by load_state_dict" : "";
    sb_conclude(
        finding, SB_CAUSE_WEIGHTS,
        at->is_match ? SB_SAY(pair, "the starting weights that were loaded%s differ", how)
                     : SB_SAY(pair, "only one run has these starting weights loaded%s", how),
        at->is_match
            ? "load the same file in both runs: compare checksums, since one name can stand for several releases"
            : "check the missing and unexpected keys that load_state_dict returns");
    return SB_OK;
}

static sb_status blame_entry(const sb_pair *pair, const sb_parting *at, int64_t step, sb_finding *finding) {
    const sb_flow_op *node = most_telling(at);
    if (sb_is_op(node, SB_OP_CHANGED)) {
        SB_TRY(sb_blame_streams(pair, at, finding));
        sb_cite_values(pair->verdict, finding, "changed outside torch",
                       sb_is_op(at->node[0], SB_OP_CHANGED) ? "yes" : "no",
                       sb_is_op(at->node[1], SB_OP_CHANGED) ? "yes" : "no");
        if (!sb_is_explained(finding))
            sb_conclude(finding, SB_CAUSE_DATA_CONTENT,
                        "the tensor was changed outside torch, as through a NumPy array that shares its memory",
                        "copy the array or the tensor before either is changed");
    } else if (either(at, SB_OP_SAMPLER) || either(at, SB_OP_BATCH)) {
        SB_TRY(sb_blame_data(pair, at, step, finding));
    } else if (at->is_match && sb_is_op(node, SB_OP_EXTERNAL)) {
        bool is_constant = !(node->feeds & SB_FEEDS_MODEL) && sb_has_word(node->record->arguments, "value");
        SB_TRY(is_constant ? sb_blame_streams(pair, at, finding) : sb_blame_data(pair, at, step, finding));
    } else if (node->feeds & SB_FEEDS_MODEL && !is_same_call(pair, at)) {
        // Such as another slice of the data set.
        sb_sample_gap gap;
        SB_TRY(sb_compare_samples(pair, step, at->flow[0].shard, &gap));
        if (!sb_blame_sample_count(pair, gap.list[0].count, gap.list[1].count, finding) && gap.are_elsewhere)
            sb_blame_order(pair, &gap, finding);
    }
    return SB_OK;
}

// By the step's settings, which say in the user's terms what the op's arguments say in PyTorch's.
static bool blame_settings(const sb_pair *pair, const sb_parting *at, const sb_step_record record[2],
                           sb_finding *finding) {
    if (either_says(at, "~of=optimizer"))
        return sb_blame_optimizer_kind(pair, record, finding) || sb_blame_optimizer_settings(pair, record, finding);
    return !is_same_call(pair, at) && finding->phase == SB_PHASE_FORWARD && sb_blame_mode(pair, record, finding);
}

static bool blame_collective(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    for (int side = 0; side < 2; side++) {
        if (at->node[side] && sb_is_exchange(at->node[side])) {
            finding->phase = SB_PHASE_REDUCE;
            sb_cite(pair->verdict, finding, SB_ROLE_RANKS);
            sb_cite(pair->verdict, finding, SB_ROLE_KERNELS " collective");
            if (at->value[0] && at->value[1] && !sb_equal(at->value[0]->shape, at->value[1]->shape))
                sb_cite_values(pair->verdict, finding, "bucket", at->value[0]->shape, at->value[1]->shape);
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
    bool at_start = most_telling(at)->feeds & SB_FEEDS_PARAMETER;
    if (blame_memory(pair, at, finding) || (!at_start && sb_blame_ranks(pair, finding)) ||
        blame_collective(pair, at, finding) || sb_blame_precision(pair, at, finding))
        return SB_OK;
    SB_TRY(at_start ? blame_start(pair, at, finding) : blame_entry(pair, at, data_step, finding));
    if (sb_is_explained(finding) || (record && blame_settings(pair, at, record, finding)) || either(at, SB_OP_UNSEEN))
        return SB_OK;
    if (!at->is_match) {
        sb_blame_other_ops(pair, at, record, finding);
    } else if (!sb_blame_op_arguments(pair, at->node[0], at->node[1], finding)) {
        SB_TRY(sb_blame_streams(pair, at, finding));
        if (sb_is_explained(finding))
            return SB_OK;
        if (at->value[0] && at->value[1] && !sb_equal(at->value[0]->shape, at->value[1]->shape)) {
            sb_cite_values(pair->verdict, finding, "shape", at->value[0]->shape, at->value[1]->shape);
            sb_conclude(finding, SB_CAUSE_HYPERPARAMETER, "the tensor has another shape or dtype",
                        "give it the same in both runs");
        } else if (!sb_is_op(at->node[0], SB_OP_VIEW)) {
            sb_blame_rounding(pair, at, finding);
        }
    }
    return SB_OK;
}

// Gives a finding with no op if there is no root on record.
static sb_status explain(const sb_pair *pair, int64_t step, sb_goal goal, sb_finding *finding) {
    enum { MOST_HOPS = 8 };
    sb_parting at;
    SB_TRY(sb_find_parting(pair, step, goal, &at));
    *finding = sb_finding_at(step, SB_PHASE_FORWARD);
    bool followed = sb_parting_node(&at);
    for (int hop = 0; followed && hop < MOST_HOPS; hop++) {
        *finding = locate(pair, &at);
        finding->confidence = hop > 0 ? SB_MEDIUM : SB_HIGH;
        SB_TRY(blame(pair, &at, step, finding));
        // Data counts from when it is used.
        if (most_telling(&at)->feeds & SB_FEEDS_MODEL ||
            (finding->phase == SB_PHASE_DATA && finding->step < step && !*most_telling(&at)->record->place) ||
            either(&at, SB_OP_BATCH) || either(&at, SB_OP_SAMPLER) || finding->cause == SB_CAUSE_DATA_CONTENT ||
            finding->cause == SB_CAUSE_DATA_ORDER) {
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
    return sb_blame_resume(pair, finding);
}

sb_status sb_explain_result(const sb_pair *pair, int64_t step, sb_goal goal, sb_finding *finding) {
    *finding = sb_finding_at(step, SB_PHASE_EVALUATION);
    if (have_same_grain(pair))
        SB_TRY(explain(pair, step, goal, finding));
    if (!finding->op) {
        finding->observed = "";
        finding->capture = capture_command(pair, step);
    }
    finding->observed =
        SB_SAY(pair, "%s %s",
               goal.has_values ? "Training agrees up to here; an evaluation or a copy of the weights does not."
                               : "Every step agrees, and the weights at the end do not.",
               finding->observed);
    // It follows the update before.
    if (finding->step == step && finding->phase != SB_PHASE_SETUP) {
        finding->phase = goal.has_values ? SB_PHASE_EVALUATION : SB_PHASE_OPTIMIZER;
        finding->step = sb_max(step - 1, 0);
    }
    finding->step = sb_min(finding->step, pair->end - 1);
    admit_ignorance(finding);
    return SB_OK;
}
