// An argument or a branch that the program computes from its tensors differs behind any root, but it also changes from
// step to step. One that holds still in each run, and differs between them, is a setting.
#include "base/integers.h"
#include "compare/pytorch/blame.h"
#include "compare/pytorch/explain.h"

enum { WINDOW = 3, MOST_LOOKS = 64 };

// The ops that the user's code asks for and training depends on, by layer, op and count.
typedef struct {
    sb_flow flow;
    uint64_t *keys; // of each node; 0 for one that is left out
    sb_hash_index nodes;
} sites;

typedef struct {
    const sb_pair *pair;
    sb_arena arena;
    int64_t *steps; // those whose ops both runs have
    int64_t step_count, step_capacity;
} search;

// As after a missing zero_grad.
static bool accumulates(const sb_flow_op *node) {
    return sb_is_op(node, "aten::add_") && strstr(node->record->arguments, "~of=accumulate");
}

static bool is_asked_for(const sb_flow_op *node) {
    if (accumulates(node))
        return node->feeds & SB_FEEDS_DIGEST && node->input_count > 0 &&
               sb_is_op(node->inputs[0]->writer, SB_OP_CARRIED);
    bool changes_nothing =
        node->input_count > 0 && node->output_count > 0 && node->inputs[0]->hash == node->outputs->hash;
    return sb_is_torch_op(node) && node->feeds & SB_FEEDS_DIGEST && !(node->feeds & SB_FEEDS_PARAMETER) &&
           !sb_has_word(node->record->arguments, "of") && node->record->phase != SB_PHASE_BACKWARD &&
           node->record->phase != SB_PHASE_SETUP && !sb_is_collective(node) &&
           !(changes_nothing && (sb_is_op(node, "aten::_to_copy") || sb_is_op(node, "aten::clone")));
}

static sb_status read_sites(search *self, int side, int64_t step, sites *found) {
    SB_TRY(sb_flow_read(self->pair, side, step, 0, &self->arena, &found->flow));
    SB_TRY(sb_hash_index_make(&self->arena, found->flow.node_count, &found->nodes));
    found->keys = sb_arena_allocate(&self->arena, found->flow.node_count, sizeof *found->keys);
    if (!found->keys)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < found->flow.node_count; i++) {
        const sb_flow_op *node = &found->flow.nodes[i];
        if (!is_asked_for(node))
            continue;
        const char *place = sb_inner_place(node->place);
        uint64_t key = sb_hash_text(sb_hash_text(0, place, strlen(place)), node->op, strlen(node->op));
        for (int repeats = 0; sb_hash_index_get(&found->nodes, key) >= 0 && repeats < MOST_LOOKS; repeats++)
            key = sb_hash_append(key, 0);
        sb_hash_index_put(&found->nodes, found->keys[i] = key, i);
    }
    return SB_OK;
}

static const sb_flow_op *node_at(const sites *in, uint64_t key) {
    int64_t index = sb_hash_index_get(&in->nodes, key);
    return index >= 0 ? &in->flow.nodes[index] : NULL;
}

// Whole numbers are mostly sizes and counts, which follow the data.
static bool have_other_settings(search *self, const sb_flow_op *a, const sb_flow_op *b) {
    if (sb_equal(a->record->arguments, b->record->arguments))
        return false;
    sb_differences found = sb_differing_arguments(&self->arena, a->record->arguments, b->record->arguments, false);
    for (int64_t i = 0; i < found.count; i++)
        for (int side = 0; side < 2; side++)
            if (!strchr(found.items[i].value[side], '[') && strpbrk(found.items[i].value[side], ".TF"))
                return true;
    return false;
}

static int64_t count_named(const sites *in, const char *op) {
    int64_t count = 0;
    for (int64_t i = 0; i < in->flow.node_count; i++)
        count += in->keys[i] && sb_is_op(&in->flow.nodes[i], op);
    return count;
}

// A renamed layer moves an op to another site, and adds none.
static bool differs_at(search *self, const sites both[2], uint64_t key) {
    const sb_flow_op *a = node_at(&both[0], key), *b = node_at(&both[1], key), *only = a ? a : b;
    if (a && b)
        return have_other_settings(self, a, b);
    return only && (only->record->phase == SB_PHASE_FORWARD || accumulates(only)) &&
           count_named(&both[0], only->op) != count_named(&both[1], only->op);
}

static bool holds_still(search *self, sites window[][2], int64_t length, uint64_t key) {
    for (int64_t i = 1; i < length; i++) {
        for (int side = 0; side < 2; side++) {
            const sb_flow_op *first = node_at(&window[0][side], key), *node = node_at(&window[i][side], key);
            if (first && node
                    ? sb_differing_arguments(&self->arena, first->record->arguments, node->record->arguments, false)
                              .count > 0
                    : first != node)
                return false;
        }
    }
    return true;
}

static sb_status read_both(search *self, int64_t index, sites both[2]) {
    SB_TRY(read_sites(self, 0, self->steps[index], &both[0]));
    return read_sites(self, 1, self->steps[index], &both[1]);
}

// Bisects for the step from which the site differs.
static sb_status find_onset(search *self, uint64_t key, int64_t differing, int64_t *step) {
    for (int64_t agreeing = -1; differing - agreeing > 1;) {
        int64_t middle = agreeing < 0 ? 0 : (agreeing + differing) / 2;
        sites both[2];
        SB_TRY(read_both(self, middle, both));
        *(differs_at(self, both, key) ? &differing : &agreeing) = middle;
    }
    *step = self->steps[differing];
    return SB_OK;
}

static sb_status list_steps(search *self, int64_t first) {
    for (int64_t step = first; step < self->pair->end; step++) {
        sb_trace_summary summary[2];
        for (int side = 0; side < 2; side++)
            SB_TRY(sb_run_summarize_trace(self->pair->run[side], step - self->pair->offset[side], &summary[side]));
        if (!summary[0].has_ops || !summary[1].has_ops)
            continue;
        if (!sb_arena_reserve(&self->arena, &self->steps, &self->step_capacity, self->step_count + 1, sizeof step))
            return SB_NO_MEMORY;
        self->steps[self->step_count++] = step;
    }
    return SB_OK;
}

static bool reads_out_before(const sb_flow *flow, const sb_flow_op *node) {
    for (const sb_flow_op *each = flow->nodes; each < node; each++)
        if (sb_is_op(each, SB_OP_ITEM) && each->record->phase == SB_PHASE_FORWARD)
            return true;
    return false;
}

static void conclude(const sb_pair *pair, const sb_flow_op *const node[2], const sb_flow_op *named, int64_t step,
                     sb_finding *finding) {
    *finding = sb_finding_at(step, named->record->phase);
    finding->confidence = SB_MEDIUM;
    finding->op = sb_arena_copy(pair->arena, named->op);
    finding->where = sb_arena_copy(pair->arena, sb_where(pair, named));
    if (node[0] && node[1]) {
        sb_blame_op_arguments(pair, node[0], node[1], finding);
        return;
    }
    const char *op = SB_SAY(pair, "%s, %s", finding->op, finding->where);
    sb_cite_values(pair->verdict, finding, "op", node[0] ? op : NULL, node[1] ? op : NULL);
    sb_conclude(finding, SB_CAUSE_PROGRAM,
                SB_SAY(pair, "only %s %s in every step", pair->run[!node[0]]->path,
                       accumulates(named) ? "adds to the last step's gradients" : "has an op"),
                SB_SAY(pair, "find what sends the runs down other paths at %s", finding->where));
}

static sb_status find_drift(search *self, const sb_finding *root, sb_finding *finding) {
    SB_TRY(list_steps(self, sb_max(root->step, self->pair->first)));
    int64_t length = sb_min(WINDOW, self->step_count), start = self->step_count - length;
    sites window[WINDOW][2];
    if (length < 2)
        return SB_OK;
    for (int64_t i = 0; i < length; i++)
        SB_TRY(read_both(self, start + i, window[i]));
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; i < window[0][side].flow.node_count; i++) {
            uint64_t key = window[0][side].keys[i];
            const sb_flow_op *node[2] = {node_at(&window[0][0], key), node_at(&window[0][1], key)};
            if (!key || !node[side] || !differs_at(self, window[0], key) || !holds_still(self, window, length, key))
                continue;
            // A branch on a number read from a tensor can go one way for many steps.
            if (!node[!side] && reads_out_before(&window[0][side].flow, node[side]))
                continue;
            int64_t step;
            SB_TRY(find_onset(self, key, start, &step));
            conclude(self->pair, node, node[side], step, finding);
            return SB_OK;
        }
    }
    return SB_OK;
}

sb_status sb_find_drift(const sb_pair *pair, const sb_finding *root, sb_finding *finding) {
    search self = {pair};
    *finding = sb_finding_at(root->step, root->phase);
    sb_status status = find_drift(&self, root, finding);
    sb_arena_release(&self.arena);
    return status;
}
