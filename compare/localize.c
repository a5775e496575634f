#include "compare/localize.h"

#include <stdlib.h>

#include "base/text.h"

// Steps through a list of names. Returns the length of the one at *names, which is 0 at the end.
static size_t next_name(const char **names, size_t previous_length) {
    *names += previous_length;
    *names += strspn(*names, " ");
    return strcspn(*names, " ");
}

// The output that an input of `op` means; -1 for state from before this step.
static int64_t resolve(const sb_trace *trace, const sb_op_record *op, const char *name, size_t length) {
    for (int64_t slot = op->first_output - 1; slot >= 0; slot--)
        if (strncmp(trace->outputs[slot].name, name, length) == 0 && trace->outputs[slot].name[length] == '\0')
            return slot;
    return -1;
}

bool sb_changes_nothing(const sb_trace *trace, const sb_op_record *op) {
    int64_t input = resolve(trace, op, op->inputs, strcspn(op->inputs, " "));
    return input >= 0 && op->output_count > 0 &&
           trace->outputs[input].fingerprint.hash == trace->outputs[op->first_output].fingerprint.hash;
}

// A hash of all that an op read. State from before the step is the same in both runs.
static uint64_t hash_inputs(const sb_trace *trace, const sb_op_record *op) {
    uint64_t hash = 0;
    const char *name = op->inputs;
    for (size_t length = next_name(&name, 0); length > 0; length = next_name(&name, length)) {
        int64_t slot = resolve(trace, op, name, length);
        hash = sb_hash_append(hash, slot >= 0 ? trace->outputs[slot].fingerprint.hash : 0);
    }
    return hash;
}

static int compare_hashes(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

typedef struct {
    bool foreign, read, feeds_live;
} mark;

static mark *mark_foreign(sb_arena *arena, const sb_trace *mine, const sb_trace *theirs) {
    mark *marks = sb_arena_allocate(arena, mine->output_count, sizeof *marks);
    uint64_t *known = sb_arena_allocate(arena, theirs->output_count, sizeof *known);
    if (!marks || !known)
        return NULL;
    for (int64_t slot = 0; slot < theirs->output_count; slot++)
        known[slot] = theirs->outputs[slot].fingerprint.hash;
    qsort(known, (size_t)theirs->output_count, sizeof *known, compare_hashes);
    for (int64_t slot = 0; slot < mine->output_count; slot++)
        marks[slot].foreign = !bsearch(&mine->outputs[slot].fingerprint.hash, known, (size_t)theirs->output_count,
                                       sizeof *known, compare_hashes);
    return marks;
}

// Going backwards, every reader of an output has been judged by the time that its writer is.
static const sb_op_record *first_live_op(const sb_trace *trace, mark *marks, bool even_dead) {
    const sb_op_record *first = NULL;
    for (int64_t index = trace->op_count - 1; index >= 0; index--) {
        const sb_op_record *op = &trace->ops[index];
        bool live = false;
        for (const mark *output = marks + op->first_output; output < marks + op->first_output + op->output_count;
             output++)
            live |= output->foreign && (even_dead || !output->read || output->feeds_live);
        first = live ? op : first;

        const char *name = op->inputs;
        for (size_t length = next_name(&name, 0); length > 0; length = next_name(&name, length)) {
            int64_t slot = resolve(trace, op, name, length);
            if (slot >= 0) {
                marks[slot].read = true;
                marks[slot].feeds_live |= live;
            }
        }
    }
    return first;
}

static bool same_stretch(const sb_op_record *a, const sb_op_record *b) {
    return a->stage == b->stage && a->shard == b->shard && a->phase == b->phase;
}

// The op that the other run has in the same place, counting those that share one.
static const sb_op_record *counterpart(const sb_trace trace[2], const char **const places[2], int side,
                                       const sb_op_record *op) {
    const sb_trace *mine = &trace[side], *theirs = &trace[!side];
    const char *place = places[side][op - mine->ops];
    int64_t earlier = 0;
    for (int64_t i = 0; &mine->ops[i] < op; i++)
        earlier += same_stretch(&mine->ops[i], op) && sb_equal(places[side][i], place);
    for (int64_t i = 0; i < theirs->op_count; i++)
        if (same_stretch(&theirs->ops[i], op) && sb_equal(places[!side][i], place) && earlier-- == 0)
            return &theirs->ops[i];
    return NULL;
}

static sb_root root_at(const sb_trace trace[2], const char **const places[2], int side, const sb_op_record *op) {
    sb_root root = {0};
    const sb_op_record *other = root.op[!side] = counterpart(trace, places, side, op);
    root.op[side] = op;
    root.same_inputs = other && hash_inputs(&trace[side], op) == hash_inputs(&trace[!side], other);
    for (int64_t i = 0; i < op->output_count; i++) {
        root.output[side] = &trace[side].outputs[op->first_output + i];
        root.output[!side] = other && i < other->output_count ? &trace[!side].outputs[other->first_output + i] : NULL;
        if (!root.output[!side] || root.output[0]->fingerprint.hash != root.output[1]->fingerprint.hash)
            break;
    }
    return root;
}

// Each run proposes a root. An op that both have, with other inputs, is only the consequence of an op that one lacks.
static int merit(const sb_root *root) {
    bool paired = root->op[0] && root->op[1];
    if (paired && root->same_inputs && sb_equal(root->op[0]->arguments, root->op[1]->arguments))
        return 3;
    if (paired && root->op[0]->phase == SB_PHASE_OPTIMIZER) // of more use than the clipping before it: it has a size
        return 2;
    return root->same_inputs ? 2 : !paired;
}

sb_status sb_localize(sb_arena *arena, const sb_trace trace[2], const char **const places[2], bool even_dead,
                      sb_root *root) {
    *root = (sb_root){0};
    const sb_op_record *best = NULL;
    for (int side = 0; side < 2; side++) {
        mark *marks = mark_foreign(arena, &trace[side], &trace[!side]);
        if (!marks)
            return SB_NO_MEMORY;
        const sb_op_record *op = first_live_op(&trace[side], marks, even_dead);
        if (!op)
            continue;
        sb_root proposed = root_at(trace, places, side, op);
        // Across stages, the earlier one is the root whatever its merit.
        if (!best || op->stage < best->stage || (op->stage == best->stage && merit(&proposed) > merit(root))) {
            *root = proposed;
            best = op;
        }
    }
    return SB_OK;
}
