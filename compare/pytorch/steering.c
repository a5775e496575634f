// An argument or a branch may be no setting at all, but follow from a number that the program took from a tensor or
// drew from NumPy. Nothing links the two, so this goes by what a setting does and they do not: it holds still.
#include "compare/pytorch/blame.h"

enum { STEPS_AHEAD = 4 };

static int64_t count_like(const sb_flow *flow, const sb_flow_op *node) {
    int64_t count = 0;
    for (const sb_flow_op *other = flow->nodes; other < flow->nodes + flow->node_count; other++)
        count += sb_equal(other->op, node->op) && sb_equal(other->record->source, node->record->source) &&
                 sb_equal(other->record->arguments, node->record->arguments);
    return count;
}

static sb_status check_step(const sb_pair *pair, const sb_parting *at, int64_t step, sb_arena *arena, bool *still) {
    for (int side = 0; side < 2; side++) {
        sb_flow later;
        SB_TRY(sb_flow_read(pair, side, step, at->flow[side].shard, arena, &later));
        for (int owner = 0; owner < 2 && later.node_count > 0; owner++)
            if (at->node[owner])
                *still &= count_like(&later, at->node[owner]) == count_like(&at->flow[side], at->node[owner]);
    }
    return SB_OK;
}

// Of an op in set-up or in the last step, it cannot be told.
static sb_status holds_still(const sb_pair *pair, const sb_parting *at, bool *still) {
    int64_t first = at->flow[0].step + 1;
    *still = first < pair->end && sb_parting_node(at)->record->phase != SB_PHASE_SETUP;
    for (int64_t step = first; *still && step < first + STEPS_AHEAD && step < pair->end; step++) {
        sb_arena arena = {0};
        sb_status status = check_step(pair, at, step, &arena, still);
        sb_arena_release(&arena);
        SB_TRY(status);
    }
    return SB_OK;
}

sb_status sb_look_for_steering(const sb_pair *pair, sb_parting *at, sb_finding *finding, bool *moved) {
    *moved = false;
    if (finding->cause == SB_CAUSE_DATA_ORDER || finding->cause == SB_CAUSE_DATA_CONTENT)
        return sb_follow_export(pair, at, moved);
    if ((finding->cause != SB_CAUSE_HYPERPARAMETER && finding->cause != SB_CAUSE_PROGRAM) || sb_cites_config(finding))
        return SB_OK;
    for (int side = 0; side < 2; side++)
        if (at->node[side] &&
            (sb_has_word(at->node[side]->record->arguments, "of") || !sb_is_torch_op(at->node[side])) &&
            !sb_is_op(at->node[side], SB_OP_VIEW) && !sb_is_op(at->node[side], SB_OP_EXTERNAL))
            return SB_OK;
    bool still;
    SB_TRY(holds_still(pair, at, &still));
    if (still)
        return SB_OK;
    SB_TRY(sb_follow_export(pair, at, moved));
    if (*moved || sb_parting_node(at)->feeds & SB_FEEDS_PARAMETER)
        return SB_OK;
    sb_finding by_chance = *finding;
    by_chance.cause = SB_CAUSE_UNKNOWN;
    by_chance.confidence = SB_MEDIUM;
    SB_TRY(sb_blame_outside_draws(pair, at, &by_chance));
    *finding = sb_is_explained(&by_chance) ? by_chance : *finding;
    return SB_OK;
}
