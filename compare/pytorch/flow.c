#include "compare/pytorch/flow.h"

bool sb_is_digest_sink(const sb_flow_op *node) {
    return sb_word_index(node->op, (const char *const[]){SB_OPS_OF_DIGEST, NULL}) >= 0;
}

bool sb_is_collective(const sb_flow_op *node) {
    return node->record->phase == SB_PHASE_REDUCE;
}

bool sb_is_exchange(const sb_flow_op *node) {
    return sb_is_collective(node) || node->is_sent;
}

bool sb_is_torch_op(const sb_flow_op *node) {
    return strstr(node->op, "::") || sb_starts_with(node->op, "nn.");
}

const char *sb_inner_place(const char *place) {
    const char *dot = strchr(place, '.');
    return dot ? dot + 1 : "";
}

const char *sb_where(const sb_pair *pair, const sb_flow_op *node) {
    const char *source = node->record->source;
    if (*node->place && *source && !strstr(node->place, source))
        return SB_SAY(pair, "%s at %s", node->place, source);
    return *node->place ? node->place : *source ? source : "outside any module";
}

sb_flow_value *sb_flow_find(const sb_flow *flow, uint64_t hash) {
    int64_t index = sb_hash_index_get(&flow->first_with, hash);
    return index >= 0 ? &flow->values[index] : NULL;
}

int64_t sb_flow_count(const sb_flow *flow, const char *op, unsigned feeds) {
    int64_t count = 0;
    for (int64_t i = 0; i < flow->node_count; i++)
        count += sb_is_op(&flow->nodes[i], op) && (flow->nodes[i].feeds & feeds) == feeds;
    return count;
}

sb_status sb_flow_find_origin(const sb_pair *pair, const sb_flow *flow, uint64_t hash, int64_t *step) {
    SB_TRY(sb_run_find_tensor(pair->run[flow->side], flow->shard, hash, step));
    *step = *step < 0 ? flow->step : *step + pair->offset[flow->side];
    return SB_OK;
}

static sb_status link_inputs(sb_arena *arena, const sb_flow *flow, const sb_hash_index *named, sb_flow_op *node) {
    const char *names = node->record->inputs;
    node->inputs = sb_arena_allocate(arena, (int64_t)strlen(names) / 2 + 1, sizeof(sb_flow_value *));
    if (!node->inputs)
        return SB_NO_MEMORY;
    for (size_t length; (length = strcspn(names += strspn(names, " "), " ")) > 0; names += length) {
        int64_t index = sb_hash_index_get(named, sb_hash_text(0, names, length));
        if (index >= 0)
            node->inputs[node->input_count++] = &flow->values[index];
    }
    return SB_OK;
}

static void add_outputs(sb_flow *flow, sb_hash_index *named, const sb_output_record *outputs, sb_flow_op *node) {
    node->outputs = flow->values + flow->value_count;
    node->output_count = node->record->output_count;
    for (const sb_output_record *output = outputs; output < outputs + node->output_count; output++) {
        int64_t index = flow->value_count++, earlier = sb_hash_index_get(&flow->first_with, output->fingerprint.hash);
        flow->values[index] = (sb_flow_value){output->fingerprint.hash, output->shape,
                                              node->record->sketched ? &output->fingerprint.sketch : NULL, node,
                                              sb_starts_with(output->shape, SB_SHAPE_GENERATOR)};
        if (earlier < 0)
            sb_hash_index_put(&flow->first_with, output->fingerprint.hash, index);
        // A step may have several stretches, and what one hands to the next needs no carrying.
        bool is_handed_on = earlier >= 0 && sb_is_op(node, SB_OP_CARRIED);
        sb_hash_index_put(named, sb_hash_text(0, output->name, strlen(output->name)), is_handed_on ? earlier : index);
    }
}

static void trace_uses(sb_flow *flow) {
    for (sb_flow_op *node = flow->nodes + flow->node_count; node-- > flow->nodes;) {
        bool names_parameter = sb_is_op(node, SB_OP_PARAMETER);
        unsigned passed = node->feeds | (sb_is_digest_sink(node) ? SB_FEEDS_DIGEST : 0);
        if (sb_is_op(node, SB_OP_INPUTS))
            passed |= SB_FEEDS_MODEL;
        if (names_parameter)
            passed = (passed & SB_FEEDS_DIGEST) | SB_FEEDS_PARAMETER;
        for (int64_t i = 0; i < node->input_count; i++) {
            sb_flow_op *writer = node->inputs[i]->writer;
            if (node->inputs[i]->is_generator)
                continue;
            bool in_model = writer->record->phase != SB_PHASE_SETUP && sb_is_torch_op(writer) && *writer->place;
            writer->feeds |= in_model ? passed & SB_FEEDS_DIGEST : passed;
            writer->is_sent |= sb_is_collective(node) && sb_is_op(writer, SB_OP_VIEW);
            if (passed & SB_FEEDS_PARAMETER && !*writer->record->place)
                writer->place = node->place;
        }
    }
}

sb_status sb_flow_read(const sb_pair *pair, int side, int64_t step, int shard, sb_arena *arena, sb_flow *flow) {
    sb_trace trace;
    SB_TRY(sb_run_read_trace(pair->run[side], step - pair->offset[side], arena, &trace));
    *flow = (sb_flow){side, shard, step, sb_arena_allocate(arena, trace.op_count, sizeof(sb_flow_op)),
                      sb_arena_allocate(arena, trace.output_count, sizeof(sb_flow_value))};
    if (!flow->nodes || !flow->values)
        return SB_NO_MEMORY;
    sb_hash_index named;
    SB_TRY(sb_hash_index_make(arena, trace.output_count, &named));
    SB_TRY(sb_hash_index_make(arena, trace.output_count, &flow->first_with));
    for (int64_t i = 0; i < trace.op_count; i++) {
        const sb_op_record *record = &trace.ops[i];
        if (record->shard != shard)
            continue;
        sb_flow_op *node = &flow->nodes[flow->node_count++];
        *node = (sb_flow_op){record, record->op, record->place};
        SB_TRY(link_inputs(arena, flow, &named, node));
        add_outputs(flow, &named, record->output_count ? trace.outputs + record->first_output : NULL, node);
    }
    trace_uses(flow);
    return SB_OK;
}
