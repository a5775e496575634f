// Causes for a root at which contents come in: from memory, a checkpoint, NumPy or a loader.
#include "compare/pytorch/blame.h"

bool sb_blame_memory(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    const sb_flow_op *node = sb_most_telling(at);
    const char *source = sb_is_op(node, SB_OP_UNWRITTEN) ? node->record->source : NULL;
    bool other_slice = at->is_match && !sb_is_same_call(pair, at);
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

sb_status sb_blame_start(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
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
    if (at->is_match && sb_cite_shapes(pair, at, "shape", finding)) {
        sb_conclude(finding, SB_CAUSE_HYPERPARAMETER, "the layer has another size",
                    "build the same model in both runs");
        return SB_OK;
    }
    if (!sb_either(at, SB_OP_LOADED) && !sb_either(at, SB_OP_EXTERNAL) && !sb_either(at, SB_OP_CHANGED))
        return SB_OK;
    SB_TRY(sb_blame_streams(pair, at, finding));
    if (sb_is_explained(finding)) {
        finding->confidence = SB_MEDIUM;
        return SB_OK;
    }
    const char *said[2];
    for (int side = 0; side < 2; side++)
        said[side] = at->value[side] && !sb_is_torch_op(at->node[side]) ? sb_say_hash(pair, at->value[side]->hash)
                                                                        : "not loaded";
    sb_cite_values(pair->verdict, finding, SB_SAY(pair, "hash of %s", sb_most_telling(at)->place), said[0], said[1]);
    const char *how = sb_either_says(at, "load_state_dict") ? " by load_state_dict" : "";
    sb_conclude(
        finding, SB_CAUSE_WEIGHTS,
        at->is_match ? SB_SAY(pair, "the starting weights that were loaded%s differ", how)
                     : SB_SAY(pair, "only one run has these starting weights loaded%s", how),
        at->is_match
            ? "load the same file in both runs: compare checksums, since one name can stand for several releases"
            : "check the missing and unexpected keys that load_state_dict returns");
    return SB_OK;
}

sb_status sb_blame_entry(const sb_pair *pair, const sb_parting *at, int64_t step, sb_finding *finding) {
    const sb_flow_op *node = sb_most_telling(at);
    if (sb_is_op(node, SB_OP_CHANGED)) {
        SB_TRY(sb_blame_streams(pair, at, finding));
        sb_cite_values(pair->verdict, finding, "changed outside torch",
                       sb_is_op(at->node[0], SB_OP_CHANGED) ? "yes" : "no",
                       sb_is_op(at->node[1], SB_OP_CHANGED) ? "yes" : "no");
        if (!sb_is_explained(finding))
            sb_conclude(finding, SB_CAUSE_DATA_CONTENT,
                        "the tensor was changed outside torch, as through a NumPy array that shares its memory",
                        "copy the array or the tensor before either is changed");
    } else if (sb_either(at, SB_OP_SAMPLER) || sb_either(at, SB_OP_BATCH)) {
        SB_TRY(sb_blame_data(pair, at, step, finding));
    } else if (at->is_match && sb_is_op(node, SB_OP_EXTERNAL)) {
        bool is_constant = !(node->feeds & SB_FEEDS_MODEL) && sb_has_word(node->record->arguments, "value");
        SB_TRY(is_constant ? sb_blame_streams(pair, at, finding) : sb_blame_data(pair, at, step, finding));
    } else if (node->feeds & SB_FEEDS_MODEL && !sb_is_same_call(pair, at)) {
        // Such as another slice of the data set.
        sb_sample_gap gap;
        SB_TRY(sb_compare_samples(pair, step, at->flow[0].shard, &gap));
        bool other_count = gap.list[0].count != gap.list[1].count;
        if (other_count && at->is_match)
            sb_blame_sample_count(pair, gap.list[0].count, gap.list[1].count, finding);
        else if (!other_count && gap.are_elsewhere)
            sb_blame_order(pair, &gap, finding);
        else if (!other_count && gap.differing > 0 && sb_is_op(node, SB_OP_EXTERNAL) && !(at->node[0] && at->node[1]))
            sb_blame_sample_values(pair, &gap, finding);
    }
    return SB_OK;
}
