#include "compare/pytorch/parting.h"

#include <math.h>

#include "base/integers.h"

const sb_flow_op *sb_either(const sb_parting *at, const char *op) {
    return sb_is_op(at->node[0], op) ? at->node[0] : sb_is_op(at->node[1], op) ? at->node[1] : NULL;
}

bool sb_either_says(const sb_parting *at, const char *word) {
    return strstr(sb_arguments_of(at->node[0]), word) || strstr(sb_arguments_of(at->node[1]), word);
}

bool sb_is_same_call(const sb_pair *pair, const sb_parting *at) {
    return at->is_match &&
           sb_differing_arguments(pair->arena, at->node[0]->record->arguments, at->node[1]->record->arguments, false)
                   .count == 0;
}

const sb_flow_op *sb_most_telling(const sb_parting *at) {
    for (const char *const *op = (const char *const[]){SB_OP_UNWRITTEN, SB_OP_LOADED, SB_OP_CHANGED, NULL}; *op; op++)
        if (sb_either(at, *op))
            return sb_either(at, *op);
    return at->node[0] && at->node[1] && !*at->node[0]->place && *at->node[1]->place ? at->node[1]
                                                                                     : sb_parting_node(at);
}

const char *sb_arguments_of(const sb_flow_op *node) {
    return node ? node->record->arguments : "";
}

bool sb_cite_op_word(const sb_pair *pair, const sb_parting *at, const char *key, sb_finding *finding) {
    return sb_cite_word(pair, finding, key, sb_arguments_of(at->node[0]), sb_arguments_of(at->node[1]));
}

bool sb_cite_shapes(const sb_pair *pair, const sb_parting *at, const char *key, sb_finding *finding) {
    if (!at->value[0] || !at->value[1] || sb_equal(at->value[0]->shape, at->value[1]->shape))
        return false;
    sb_cite_values(pair->verdict, finding, key, at->value[0]->shape, at->value[1]->shape);
    return true;
}

static const char *observe(const sb_pair *pair, const sb_parting *at, double size) {
    const sb_flow_op *a = at->node[0], *b = at->node[1];
    if (!a || !b)
        return SB_SAY(pair, "Everything before it is the same bits, and only %s has this op.", pair->run[!a]->path);
    if (!sb_equal(a->op, b->op))
        return SB_SAY(pair, "Everything before it is the same bits. Where %s has %s, %s has %s.", pair->run[0]->path,
                      a->op, pair->run[1]->path, b->op);
    const char *gap = sb_describe_gap(&pair->verdict->arena, size);
    if (at->value[0] && at->value[1] && !sb_equal(at->value[0]->shape, at->value[1]->shape))
        gap = SB_SAY(pair, "is %s in one run and %s in the other", at->value[0]->shape, at->value[1]->shape);
    if (sb_is_op(a, SB_OP_SAMPLER))
        return "The loader delivers other samples.";
    if (!sb_is_torch_op(a) || a->input_count == 0 || a->inputs[0]->is_generator)
        return SB_SAY(pair, "This is the first tensor that matters and differs. It %s.", gap);
    if (!at->is_match)
        return SB_SAY(pair, "The op has other operands. The output %s.", gap);
    return SB_SAY(pair, "The inputs %sare the same bits. The output %s.",
                  sb_is_same_call(pair, at) ? "and arguments " : "", gap);
}

int64_t sb_lateness_in_step(const sb_flow_op *node) {
    return sb_is_exchange(node) ? SB_PHASE_COUNT : node->record->phase;
}

static sb_op_time time_of(const sb_parting *at, int side, bool among_ranks) {
    const sb_flow *flow = &at->flow[side];
    const sb_flow_op *node = at->node[side];
    if (!node)
        return (sb_op_time){0};
    int64_t lane = among_ranks ? sb_lateness_in_step(node) * INT32_MAX + flow->shard : 0;
    return (sb_op_time){true, flow->step, lane, node - flow->nodes};
}

sb_finding sb_locate(const sb_pair *pair, const sb_parting *at) {
    const sb_flow_op *node = sb_most_telling(at);
    sb_finding finding = sb_finding_at(sb_max(at->flow[0].step, at->flow[1].step), node->record->phase);
    finding.shard = pair->shards[0] > 1 || pair->shards[1] > 1 ? at->flow[0].shard : -1;
    for (int side = 0; side < 2; side++)
        finding.time[side] = time_of(at, side, finding.shard >= 0);
    finding.op = node->op;
    finding.where = sb_where(pair, node);
    if (at->node[1]) {
        finding.site.step = at->flow[1].step - pair->offset[1];
        finding.site.place = at->node[1]->record->place;
        finding.site.op = at->node[1]->op;
        // The recorder's own ops have no tensors to save, but the ops of a weight's layer read it.
        const char *weight = at->node[1]->place, *dot = strrchr(weight, '.');
        if (!strstr(finding.site.op, "::") && at->node[1]->feeds & SB_FEEDS_PARAMETER && dot)
            finding.site.place = SB_SAY(pair, "%.*s", (int)(dot - weight), weight);
    }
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
