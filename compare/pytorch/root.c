#include "compare/pytorch/root.h"

#include "base/integers.h"

enum { MOST_TRIES = 256 }; // of searches that each go through a whole step

static void mark_foreign(sb_flow flow[2]) {
    for (int side = 0; side < 2; side++)
        for (sb_flow_value *value = flow[side].values; value < flow[side].values + flow[side].value_count; value++)
            value->foreign = sb_equal(value->shape, SB_SHAPE_ARRIVAL) || !sb_flow_find(&flow[!side], value->hash);
}

// These make nothing: their outputs are foreign only because the op before them, or the reader after, is.
static bool only_passes_on(const sb_flow_op *node) {
    return sb_is_op(node, SB_OP_CARRIED) || sb_is_op(node, SB_OP_PARAMETER);
}

// Going backwards, every reader of a value has been judged by the time that its writer is.
static const sb_flow_op *mark_live(sb_flow *flow, sb_goal goal) {
    for (int64_t i = 0; i < flow->value_count; i++)
        flow->values[i].wanted = false;
    sb_flow_value *target = goal.has_values ? sb_flow_find(flow, goal.hash[flow->side]) : NULL;
    if (target)
        target->wanted = true;
    const sb_flow_op *first = NULL;
    for (sb_flow_op *node = flow->nodes + flow->node_count; node-- > flow->nodes;) {
        node->live = false;
        for (const sb_flow_value *output = node->outputs; output < node->outputs + node->output_count; output++)
            node->live |= output->wanted && output->foreign;
        first = node->live && !only_passes_on(node) ? node : first;
        if (node->live || (!goal.has_values && sb_is_digest_sink(node)))
            for (int64_t i = 0; i < node->input_count; i++)
                node->inputs[i]->wanted |= !node->inputs[i]->is_generator;
    }
    return first;
}

// Generator states come last among an op's inputs.
static int64_t tensor_count(const sb_flow_op *node) {
    int64_t count = node->input_count;
    while (count > 0 && node->inputs[count - 1]->is_generator)
        count--;
    return count;
}

// The position of the first input that differs, or -1. If one op has more, it may be past the other's last.
static int64_t differing_input(const sb_flow_op *a, const sb_flow_op *b) {
    int64_t counts[2] = {tensor_count(a), tensor_count(b)};
    for (int64_t i = 0; i < sb_min(counts[0], counts[1]); i++)
        if (a->inputs[i]->hash != b->inputs[i]->hash)
            return i;
    return counts[0] == counts[1] ? -1 : sb_min(counts[0], counts[1]);
}

// As an update that is too small for its weight: its output is in the other run too, so it is never live.
static bool changes_nothing(const sb_flow_op *node) {
    return node->feeds & SB_FEEDS_DIGEST && tensor_count(node) > 1 && node->output_count == 1 &&
           node->outputs->hash == node->inputs[0]->hash;
}

// How surely `other`, of the other run, is the same op as `node`; 0 for not at all.
static int likeness(const sb_flow_op *node, const sb_flow_op *other) {
    if (!sb_equal(node->op, other->op))
        return 0;
    bool place = sb_equal(sb_inner_place(node->place), sb_inner_place(other->place));
    bool source = sb_equal(node->record->source, other->record->source);
    int hints = 4 * other->live + 2 * place + source;
    if (tensor_count(node) == 0 && tensor_count(other) == 0)
        return place && *node->place && (other->live || other->feeds) ? 8 + hints : other->live ? hints : 0;
    if (differing_input(node, other) < 0)
        return other->live || place ? 8 + hints : 0;
    return (other->live && (place || source)) || (place && source && changes_nothing(other)) ? hints : 0;
}

static const sb_flow_op *find_counterpart(const sb_flow_op *node, const sb_flow *others) {
    const sb_flow_op *best = NULL;
    int most = 0;
    for (const sb_flow_op *other = others->nodes; other < others->nodes + others->node_count; other++) {
        int score = likeness(node, other);
        best = score > most ? other : best;
        most = (int)sb_max(most, score);
    }
    return best;
}

// An op that both runs have, with other inputs, is only the consequence of one that comes before it.
static int merit(const sb_flow_op *node, const sb_flow_op *counterpart, const sb_flow_op *others_first) {
    if (!node)
        return -1;
    if (!counterpart)
        return 2;
    return differing_input(node, counterpart) >= 0 ? 0 : counterpart == others_first ? 3 : 1;
}

// For when no value is foreign, and the same ones are only put to other uses.
static void match_goals(sb_goal goal, sb_parting *at) {
    const sb_flow_op *next[2] = {at->flow[0].nodes, at->flow[1].nodes};
    for (;; next[0]++, next[1]++) {
        for (int side = 0; side < 2; side++) {
            const sb_flow *flow = &at->flow[side];
            const sb_flow_value *target = goal.has_values ? sb_flow_find(flow, goal.hash[side]) : NULL;
            while (next[side] < flow->nodes + flow->node_count && !sb_is_digest_sink(next[side]))
                next[side]++;
            if (goal.has_values ? !target : next[side] == flow->nodes + flow->node_count)
                return;
            next[side] = target ? target->writer : next[side];
        }
        if (goal.has_values || differing_input(next[0], next[1]) >= 0)
            break;
    }
    at->node[0] = next[0];
    at->node[1] = next[1];
}

static const sb_flow_value *past_names(const sb_flow_value *value) {
    while (sb_is_op(value->writer, SB_OP_PARAMETER) && value->writer->input_count > 0)
        value = value->writer->inputs[0];
    return value;
}

static bool reads_foreign(const sb_flow_op *node) {
    for (int64_t i = 0; i < node->input_count; i++) {
        const sb_flow_value *input = node->inputs[i];
        if (input->foreign && !input->writer->is_sent)
            return true;
    }
    return false;
}

static bool is_same_site(const sb_flow_op *a, const sb_flow_op *b) {
    return sb_equal(a->op, b->op) && sb_equal(sb_inner_place(a->place), sb_inner_place(b->place));
}

// Moves to the writers of differing inputs for as long as those are the same op. Stops at two inputs that come from
// earlier steps, and gives them as the next goal.
static sb_goal descend(sb_parting *at) {
    while (at->node[0] && at->node[1] && sb_equal(at->node[0]->op, at->node[1]->op)) {
        int64_t position = differing_input(at->node[0], at->node[1]);
        // With no foreign tensor going in, the runs only send the same ones in other parcels.
        if (position < 0 || (sb_is_exchange(at->node[0]) && !reads_foreign(at->node[0])) ||
            position >= sb_min(tensor_count(at->node[0]), tensor_count(at->node[1])))
            break;
        const sb_flow_value *a = past_names(at->node[0]->inputs[position]);
        const sb_flow_value *b = past_names(at->node[1]->inputs[position]);
        bool carried[2] = {sb_is_op(a->writer, SB_OP_CARRIED), sb_is_op(b->writer, SB_OP_CARRIED)};
        if (carried[0] && carried[1])
            return (sb_goal){true, {a->hash, b->hash}};
        bool is_rewired = !a->foreign && !b->foreign && !is_same_site(a->writer, b->writer);
        if (is_rewired || a->writer >= at->node[0] || b->writer >= at->node[1])
            break;
        at->node[0] = carried[0] ? NULL : a->writer;
        at->node[1] = carried[1] ? NULL : b->writer;
    }
    return (sb_goal){0};
}

static void match_first_ops(const sb_flow_op *const first[2], sb_parting *at) {
    const sb_flow_op *counterpart[2] = {0};
    int merits[2];
    for (int side = 0; side < 2; side++) {
        counterpart[side] = first[side] ? find_counterpart(first[side], &at->flow[!side]) : NULL;
        merits[side] = merit(first[side], counterpart[side], first[!side]);
    }
    int side = merits[1] > merits[0];
    at->node[side] = first[side];
    at->node[!side] = merits[0] == 2 && merits[1] == 2 ? first[!side] : counterpart[side];

    // An op may seem to be in one run only because its counterpart's output happens to be somewhere in that run too.
    if (merits[side] == 2 && merits[!side] == 0) {
        sb_parting other = *at;
        other.node[!side] = first[!side];
        other.node[side] = counterpart[!side];
        descend(&other);
        if (other.node[!side] && other.node[side] == first[side] && is_same_site(other.node[0], other.node[1]) &&
            differing_input(other.node[0], other.node[1]) < 0)
            *at = other;
    }
}

static void pick_outputs(sb_parting *at) {
    const sb_flow_op *a = at->node[0], *b = at->node[1];
    at->is_match = a && b && sb_equal(a->op, b->op) && differing_input(a, b) < 0;
    int64_t index = 0;
    while (at->is_match && index + 1 < sb_min(a->output_count, b->output_count) &&
           (a->outputs[index].hash == b->outputs[index].hash ||
            (a->live && b->live && !a->outputs[index].wanted && !b->outputs[index].wanted)))
        index++;
    for (int side = 0; side < 2; side++)
        at->value[side] =
            at->node[side] && index < at->node[side]->output_count ? &at->node[side]->outputs[index] : NULL;
}

static sb_status read_flows(const sb_pair *pair, const int64_t step[2], int shard, sb_arena *arena, sb_flow flow[2]) {
    for (int side = 0; side < 2; side++)
        SB_TRY(sb_flow_read(pair, side, step[side], shard, arena, &flow[side]));
    mark_foreign(flow);
    return SB_OK;
}

// The flows are read already.
static sb_status search(const sb_pair *pair, sb_goal goal, sb_parting *at) {
    for (;;) {
        at->node[0] = at->node[1] = NULL;
        if (at->flow[0].node_count == 0 || at->flow[1].node_count == 0)
            break;
        const sb_flow_op *first[2] = {mark_live(&at->flow[0], goal), mark_live(&at->flow[1], goal)};
        if (first[0] || first[1])
            match_first_ops(first, at);
        else
            match_goals(goal, at);
        sb_goal earlier = descend(at);
        if (!earlier.has_values && !(sb_is_op(at->node[0], SB_OP_CARRIED) && sb_is_op(at->node[1], SB_OP_CARRIED)))
            break;
        goal = earlier.has_values ? earlier : goal;

        int64_t step[2];
        for (int side = 0; side < 2; side++)
            SB_TRY(sb_flow_find_origin(pair, &at->flow[side], goal.hash[side], &step[side]));
        at->node[0] = at->node[1] = NULL;
        if (step[0] > at->flow[0].step || step[1] > at->flow[1].step ||
            step[0] + step[1] == at->flow[0].step + at->flow[1].step)
            break; // they were made in a step whose ops are not on record
        SB_TRY(read_flows(pair, step, at->flow[0].shard, pair->arena, at->flow));
    }
    pick_outputs(at);
    return SB_OK;
}

// Lower comes first.
static int64_t lateness(const sb_parting *at) {
    const sb_flow_op *node = sb_parting_node(at);
    if (!node)
        return INT64_MAX;
    return at->flow[0].step * 2 * SB_PHASE_COUNT + sb_lateness_in_step(node);
}

sb_status sb_find_parting(const sb_pair *pair, int64_t step, sb_goal goal, sb_parting *at) {
    for (int shard = 0; shard < sb_max(sb_min(pair->shards[0], pair->shards[1]), 1); shard++) {
        sb_parting found = {0};
        SB_TRY(read_flows(pair, (int64_t[]){step, step}, shard, pair->arena, found.flow));
        SB_TRY(search(pair, goal, &found));
        if (shard == 0 || lateness(&found) < lateness(at))
            *at = found;
    }
    return SB_OK;
}

static bool exports_foreign(const sb_flow_op *node) {
    return (sb_is_op(node, SB_OP_ITEM) || sb_is_op(node, SB_OP_EXPORT)) && node->input_count > 0 &&
           node->inputs[0]->foreign;
}

sb_status sb_follow_export(const sb_pair *pair, sb_parting *at, bool *followed) {
    int side = !at->node[0];
    const sb_flow *mine = &at->flow[side], *theirs = &at->flow[!side];
    const sb_flow_op *their_end = at->node[!side] ? at->node[!side] : theirs->nodes + theirs->node_count;
    *followed = false;
    int tries = 0;
    for (const sb_flow_op *node = at->node[side]; node-- > mine->nodes && tries < MOST_TRIES;) {
        tries += exports_foreign(node);
        for (const sb_flow_op *other = their_end; exports_foreign(node) && other-- > theirs->nodes;) {
            if (!exports_foreign(other) || !sb_equal(node->record->source, other->record->source))
                continue;
            sb_goal goal = {.has_values = true};
            goal.hash[side] = node->inputs[0]->hash;
            goal.hash[!side] = other->inputs[0]->hash;
            sb_parting earlier = *at;
            SB_TRY(search(pair, goal, &earlier));
            *followed = sb_parting_node(&earlier);
            *at = *followed ? earlier : *at;
            return SB_OK;
        }
    }
    return SB_OK;
}

static bool makes_foreign_tensor(const sb_flow_op *node) {
    bool makes = false;
    for (const sb_flow_value *output = node->outputs; output < node->outputs + node->output_count; output++)
        makes |= output->foreign && strchr(output->shape, '[');
    return makes && !only_passes_on(node) && !node->is_sent;
}

// What a sound copy writes is never foreign, since both runs have its input.
static bool is_sound_copy_for(const sb_flow_op *copy, const sb_flow_op *node) {
    return copy->input_count == 1 && copy->output_count == 1 && copy->inputs[0]->hash == copy->outputs->hash &&
           sb_equal(copy->record->arguments, node->record->arguments) &&
           sb_equal(copy->record->source, node->record->source) && sb_equal(copy->outputs->shape, node->outputs->shape);
}

static const sb_flow_op *first_dead_end(const sb_flow *mine, const sb_flow *theirs) {
    int64_t tries = 0;
    for (const sb_flow_op *node = mine->nodes; node < mine->nodes + mine->node_count; node++) {
        if (!node->live)
            continue;
        const sb_flow_op *other = find_counterpart(node, theirs);
        if (other && differing_input(node, other) < 0 && (other->live || is_sound_copy_for(other, node)))
            return node;
        if (++tries == MOST_TRIES)
            break;
    }
    return NULL;
}

sb_status sb_find_dead_end(const sb_pair *pair, int64_t step, sb_arena *arena, const sb_flow_op **node) {
    sb_flow flow[2];
    SB_TRY(read_flows(pair, (int64_t[]){step, step}, 0, arena, flow));
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < flow[side].node_count; i++)
            flow[side].nodes[i].live = makes_foreign_tensor(&flow[side].nodes[i]);
    *node = first_dead_end(&flow[0], &flow[1]);
    *node = *node ? *node : first_dead_end(&flow[1], &flow[0]);
    return SB_OK;
}
