// Causes for a root at which the programs ask for other things.
#include "compare/pytorch/blame.h"

bool sb_blame_op_arguments(const sb_pair *pair, const sb_flow_op *a, const sb_flow_op *b, sb_finding *finding) {
    sb_differences found = sb_differing_arguments(pair->arena, a->record->arguments, b->record->arguments, false);
    if (found.count == 0)
        return false;
    for (const sb_difference *item = found.items; item < found.items + found.count; item++) {
        if (sb_word_index(item->key, (const char *const[]){"train", "training", "use_input_stats", NULL}) >= 0) {
            sb_differences_add(pair->arena, &finding->evidence, *item);
            return sb_conclude(
                finding, SB_CAUSE_PROGRAM, "the op runs in training mode in one run and in eval mode in the other",
                "call model.train() after each evaluation, and pass training=self.training to functions");
        }
    }
    for (const sb_difference *item = found.items; item < found.items + found.count; item++) {
        sb_differences_add(pair->arena, &finding->evidence, *item);
        sb_cite_config_with(pair, finding, item->value[0], item->value[1]);
    }
    return sb_conclude(finding, SB_CAUSE_HYPERPARAMETER,
                       SB_SAY(pair, "the argument '%s' of %s differs", found.items->key, a->op),
                       SB_SAY(pair, "give it the same value in both runs; see %s", sb_where(pair, a)));
}

// The op that the other run has in the same layer, on behalf of the same forward op or of the optimizer.
static const sb_flow_op *find_same_duty(const sb_pair *pair, const sb_flow_op *node, const sb_flow *others) {
    const char *duty = sb_word_value(pair->arena, node->record->arguments, "of");
    const char *word = duty ? SB_SAY(pair, "~of=%s ", duty) : NULL;
    for (const sb_flow_op *other = others->nodes; word && other < others->nodes + others->node_count; other++)
        if (strstr(other->record->arguments, word) &&
            sb_equal(sb_inner_place(node->place), sb_inner_place(other->place)))
            return other;
    return NULL;
}

// PyTorch chooses the ops of a backward pass and of an optimizer, by device, library and version.
static bool blame_implementation(const sb_pair *pair, const sb_parting *at, const sb_step_record *record,
                                 sb_finding *finding) {
    int side = !at->node[0];
    sb_parting both = *at;
    both.is_match = false;
    both.node[!side] = find_same_duty(pair, at->node[side], &at->flow[!side]);
    if (!both.node[!side] || strstr(sb_arguments_of(at->node[side]), "~of=accumulate"))
        return false;
    if (record && strstr(sb_arguments_of(at->node[side]), "~of=optimizer")) {
        bool asked = sb_cite_word(pair, finding, "fused", record[0].settings, record[1].settings);
        if (sb_cite_word(pair, finding, "foreach", record[0].settings, record[1].settings) || asked)
            return sb_conclude(finding, SB_CAUSE_PROGRAM,
                               "the runs ask for other implementations of the optimizer, which round differently",
                               "pass the same foreach= and fused= in both runs");
        if (!sb_cite_op_word(pair, &both, "device", finding) && !sb_cite(pair->verdict, finding, SB_ROLE_KERNELS))
            return false;
        return sb_conclude(finding, SB_CAUSE_KERNEL,
                           "PyTorch chose other ops for the same update, and they round differently",
                           "use the same device and version of torch, and pass foreach=False");
    }
    // The forward op had the settings, and chose its own backward.
    const char *duty = sb_word_value(pair->arena, sb_arguments_of(at->node[side]), "of");
    for (int each = 0; each < 2; each++)
        for (const sb_flow_op *node = both.node[each];
             node-- > at->flow[each].nodes && !sb_is_op(both.node[each], duty);)
            both.node[each] =
                sb_is_op(node, duty) && sb_equal(node->place, both.node[each]->place) ? node : both.node[each];
    both.is_match = sb_is_op(both.node[0], duty) && sb_is_op(both.node[1], duty);
    const char *fix = sb_cite_kernel_choice(pair, &both, finding);
    return fix && sb_conclude(finding, SB_CAUSE_KERNEL,
                              SB_SAY(pair, "PyTorch chose other ops for the backward pass of %s", duty), fix);
}

static const char *describe_op(const sb_pair *pair, const sb_flow_op *node) {
    return node ? SB_SAY(pair, "%s, %s", node->op, sb_where(pair, node)) : NULL;
}

static bool trains(const sb_flow *flow, const char *place) {
    for (const sb_flow_op *node = flow->nodes; node < flow->nodes + flow->node_count; node++)
        if (sb_is_op(node, SB_OP_WEIGHT) && sb_equal(sb_inner_place(node->place), sb_inner_place(place)))
            return true;
    return false;
}

static bool blame_frozen(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    int64_t count[2] = {sb_flow_count(&at->flow[0], SB_OP_WEIGHT, 0), sb_flow_count(&at->flow[1], SB_OP_WEIGHT, 0)};
    int side = count[1] > count[0];
    const sb_flow *more = &at->flow[side];
    for (const sb_flow_op *node = more->nodes; count[0] != count[1] && node < more->nodes + more->node_count; node++) {
        if (!sb_is_op(node, SB_OP_WEIGHT) || trains(&at->flow[!side], node->place))
            continue;
        finding->where = SB_SAY(pair, "%s, for %s", finding->where, node->place);
        sb_cite_values(pair->verdict, finding, "parameters updated", SB_SAY(pair, "%lld", (long long)count[0]),
                       SB_SAY(pair, "%lld", (long long)count[1]));
        return sb_conclude(finding, SB_CAUSE_PROGRAM,
                           SB_SAY(pair, "only %s trains %s", pair->run[side]->path, node->place),
                           "freeze the same layers in both runs, and give the optimizer the same ones");
    }
    return false;
}

bool sb_blame_other_ops(const sb_pair *pair, const sb_parting *at, const sb_step_record *record, sb_finding *finding) {
    const sb_flow_op *node = sb_parting_node(at);
    bool in_update = node->record->phase == SB_PHASE_BACKWARD || node->record->phase == SB_PHASE_OPTIMIZER;
    if (in_update && blame_frozen(pair, at, finding))
        return true;
    if (blame_implementation(pair, at, record, finding))
        return true;
    if (sb_is_op(node, SB_OP_INPUTS) && at->node[0] && at->node[1]) {
        finding->phase = SB_PHASE_DATA;
        finding->observed = "The same values go into the models.";
        return sb_conclude(finding, SB_CAUSE_PROGRAM,
                           "the models are called with them in other shapes or numbers, which the run digest covers",
                           "call the model in the same way in both runs");
    }
    sb_cite_values(pair->verdict, finding, "op", describe_op(pair, at->node[0]), describe_op(pair, at->node[1]));
    sb_cite(pair->verdict, finding, SB_ROLE_MODEL_LIBRARY);
    if (sb_either_says(at, "~of=accumulate"))
        return sb_conclude(finding, SB_CAUSE_PROGRAM, "only one run adds this gradient to an earlier one",
                           "call zero_grad at the same points in both runs");
    return sb_conclude(finding, SB_CAUSE_PROGRAM,
                       at->node[0] && at->node[1] ? "the runs do other things here"
                                                  : SB_SAY(pair, "only %s has this op", pair->run[!at->node[0]]->path),
                       SB_SAY(pair, "find what sends the runs down other paths at %s", sb_where(pair, node)));
}
