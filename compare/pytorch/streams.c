// Why a generator is in another state: its seed, or the draws since.
#include "compare/pytorch/blame.h"

enum { MOST_STEPS_BACK = 8 };

// The ops that led to a state, the latest first. It ends with the seeding, if that is within reach.
typedef struct {
    struct {
        const sb_flow_op *node;
        int64_t step;
        uint64_t state; // after it
    } * links;
    int64_t count, capacity;
} history;

static const char *name_of(const sb_flow_value *state) {
    return state->shape + strlen(SB_SHAPE_GENERATOR);
}

static const sb_flow_value *state_read_by(const sb_flow_op *node) {
    const sb_flow_value *last = node->input_count > 0 ? node->inputs[node->input_count - 1] : NULL;
    return last && last->is_generator ? last : NULL;
}

// A state that was carried or put back has its history where it first appeared.
static sb_status find_maker(const sb_pair *pair, sb_flow *flow, int *steps_left, const sb_flow_value **state) {
    const sb_flow_op *writer = (*state)->writer;
    if (!sb_is_op(writer, SB_OP_CARRIED) && !sb_is_op(writer, SB_OP_SET_STATE))
        return SB_OK;
    int64_t step;
    SB_TRY(sb_flow_find_origin(pair, flow, (*state)->hash, &step));
    if (step < flow->step && --*steps_left >= 0)
        SB_TRY(sb_flow_read(pair, flow->side, step, flow->shard, pair->arena, flow));
    const sb_flow_value *first = sb_flow_find(flow, (*state)->hash);
    *state = first ? first : *state;
    return SB_OK;
}

static sb_status read_history(const sb_pair *pair, sb_flow flow, const sb_flow_value *state, history *past) {
    *past = (history){0};
    for (int steps_left = MOST_STEPS_BACK; state; state = state_read_by(state->writer)) {
        SB_TRY(find_maker(pair, &flow, &steps_left, &state));
        if (!sb_arena_reserve(pair->arena, &past->links, &past->capacity, past->count + 1, sizeof *past->links))
            return SB_NO_MEMORY;
        past->links[past->count].node = state->writer;
        past->links[past->count].step = flow.step;
        past->links[past->count++].state = state->hash;
    }
    return SB_OK;
}

static const sb_flow_op *seeding_of(const history *past) {
    const sb_flow_op *oldest = past->links[past->count - 1].node;
    return sb_is_op(oldest, SB_OP_SEED) ? oldest : NULL;
}

// A seed in the config that nothing used is very likely the one that was meant for this generator.
static const char *unapplied_seed(const sb_pair *pair) {
    for (int side = 0; side < 2; side++) {
        const sb_entries *remarks = &pair->run[side]->header.remarks;
        for (int64_t i = 0; i < remarks->count; i++)
            if (strstr(remarks->items[i].key, "never applied"))
                return SB_SAY(pair, "; %s", remarks->items[i].key);
    }
    return "";
}

static const char *seeding_call(const char *name) {
    return strstr(name, " at ")    ? "pass a seed where it is made"
           : strstr(name, "torch") ? "call torch.manual_seed before the first draw"
           : strstr(name, "numpy") ? "call numpy.random.seed before the first draw"
                                   : "call random.seed before the first draw";
}

static bool conclude_seed(const sb_pair *pair, const char *name, const char *const seed[2], sb_finding *finding) {
    bool unseeded[2] = {sb_equal(seed[0], SB_UNSEEDED), sb_equal(seed[1], SB_UNSEEDED)};
    sb_cite_values(pair->verdict, finding, SB_SAY(pair, "seed of %s", name), unseeded[0] ? "unseeded" : seed[0],
                   unseeded[1] ? "unseeded" : seed[1]);
    sb_cite(pair->verdict, finding, SB_ROLE_SEED);
    if (unseeded[0] || unseeded[1])
        return sb_conclude(finding, SB_CAUSE_SEED,
                           SB_SAY(pair, "the generator %s was used unseeded in %s%s", name,
                                  unseeded[0] == unseeded[1] ? "both runs" : pair->run[unseeded[1]]->path,
                                  unapplied_seed(pair)),
                           seeding_call(name));
    if (sb_equal(seed[0], seed[1]))
        return sb_conclude(finding, SB_CAUSE_SEED,
                           SB_SAY(pair, "the generator %s was in another state when it was first seen", name),
                           "seed it after recording starts, and before the model and the loaders are made");
    return sb_conclude(finding, SB_CAUSE_SEED,
                       SB_SAY(pair, "the generator %s was seeded differently%s", name, unapplied_seed(pair)),
                       "give both runs the same seed, and take none from the time, a process id or hash()");
}

static bool blame_seeding(const sb_pair *pair, const char *name, const history past[2], sb_finding *finding) {
    const sb_flow_op *seeding[2] = {seeding_of(&past[0]), seeding_of(&past[1])};
    int64_t step[2] = {past[0].links[past[0].count - 1].step, past[1].links[past[1].count - 1].step};
    const char *seed[2];
    for (int side = 0; side < 2; side++) {
        seed[side] = seeding[side] ? sb_word_value(pair->arena, seeding[side]->record->arguments, "seed") : NULL;
        seed[side] = seed[side] ? seed[side] : "unknown";
    }
    if (seeding[0] && seeding[1] && step[0] == step[1]) {
        if (seeding[0]->outputs->hash == seeding[1]->outputs->hash)
            return false;
        conclude_seed(pair, name, seed, finding);
        if (*seeding[0]->record->source || *seeding[1]->record->source)
            sb_cite_values(pair->verdict, finding, "seeded at",
                           *seeding[0]->record->source ? seeding[0]->record->source : NULL,
                           *seeding[1]->record->source ? seeding[1]->record->source : NULL);
        return true;
    }
    int side = step[1] > step[0] || (step[1] == step[0] && seeding[1]);
    if (!seeding[side])
        return false;
    if (sb_equal(seed[side], SB_UNSEEDED))
        return conclude_seed(pair, name, seed, finding);
    const char *said[2] = {"goes on", "goes on"};
    said[side] = SB_SAY(pair, "reseeded with %s at %s", seed[side], seeding[side]->record->source);
    sb_cite_values(pair->verdict, finding, SB_SAY(pair, "generator state of %s", name), said[0], said[1]);
    return sb_conclude(finding, SB_CAUSE_SEED,
                       SB_SAY(pair, "only %s seeds the generator %s anew, in step %lld", pair->run[side]->path, name,
                              (long long)step[side]),
                       "seed once, at the start");
}

static bool is_same_draw(const history past[2], int64_t index) {
    const sb_flow_op *a = past[0].links[index].node, *b = past[1].links[index].node;
    return past[0].links[index].step == past[1].links[index].step && sb_equal(a->op, b->op) &&
           sb_equal(sb_inner_place(a->place), sb_inner_place(b->place)) &&
           sb_equal(a->outputs->shape, b->outputs->shape) &&
           (sb_is_torch_op(a) ||
            (sb_equal(a->record->arguments, b->record->arguments) && sb_equal(a->record->source, b->record->source)));
}

static const char *describe_draw(const sb_pair *pair, const sb_flow_op *node) {
    if (!sb_is_op(node, SB_OP_DRAW))
        return SB_SAY(pair, "%s of %s, %s", node->op, node->outputs->shape, sb_where(pair, node));
    const char *purpose = sb_word_value(pair->arena, node->record->arguments, "for");
    if (!purpose)
        return SB_SAY(pair, "a draw before %s", *node->record->source ? node->record->source : "the step ends");
    return SB_SAY(pair, "%s%s at %s", sb_starts_with(purpose, "torch") ? "" : "a DataLoader's ", purpose,
                  node->record->source);
}

// Going back past the draws that both runs make, one run's state turns up further back in the other's history.
static bool blame_draws(const sb_pair *pair, const char *name, const history past[2], sb_finding *finding) {
    static const char advice[] = "make the same draws in both runs, or give the extra ones a generator of their own: a "
                                 "torch.Generator, which a DataLoader takes as generator=, or torch.random.fork_rng()";
    int64_t shared = 0;
    while (shared + 1 < past[0].count && shared + 1 < past[1].count && is_same_draw(past, shared) &&
           past[0].links[shared + 1].state != past[1].links[shared + 1].state)
        shared++;
    const char *said[2] = {0};
    for (int side = 0; side < 2; side++) {
        for (int64_t index = shared + 1; index < past[side].count; index++) {
            if (past[side].links[index].state != past[!side].links[shared].state)
                continue;
            said[side] = describe_draw(pair, past[side].links[index - 1].node);
            sb_cite_values(pair->verdict, finding, SB_SAY(pair, "first extra draw from %s", name), said[0], said[1]);
            return sb_conclude(finding, SB_CAUSE_RNG_STREAM,
                               SB_SAY(pair, "the seed is the same, but %s makes %lld extra draw%s from %s before this",
                                      pair->run[side]->path, (long long)(index - shared), index - shared > 1 ? "s" : "",
                                      name),
                               advice);
        }
    }
    for (int side = 0; side < 2; side++)
        said[side] = describe_draw(pair, past[side].links[shared].node);
    if (sb_equal(said[0], said[1]))
        sb_cite_values(pair->verdict, finding, SB_SAY(pair, "state of %s after %s", name, said[0]),
                       sb_say_hash(pair, past[0].links[shared].state), sb_say_hash(pair, past[1].links[shared].state));
    else
        sb_cite_values(pair->verdict, finding, SB_SAY(pair, "last differing draw from %s", name), said[0], said[1]);
    return sb_conclude(finding, SB_CAUSE_RNG_STREAM,
                       SB_SAY(pair, "the seed is the same, but the runs make other draws from %s before this", name),
                       advice);
}

// By name if that is found, since one op may read more generators than the other; or else by position.
static const sb_flow_value *find_same_generator(const sb_flow_op *node, int64_t position, const sb_flow_op *other) {
    int64_t namesakes = 0;
    for (int64_t i = 0; i < position; i++)
        namesakes += sb_equal(node->inputs[i]->shape, node->inputs[position]->shape);
    for (int64_t i = 0; i < other->input_count; i++)
        if (sb_equal(other->inputs[i]->shape, node->inputs[position]->shape) && namesakes-- == 0)
            return other->inputs[i];
    return node->input_count == other->input_count && other->inputs[position]->is_generator ? other->inputs[position]
                                                                                            : NULL;
}

static sb_status blame_stream(const sb_pair *pair, const sb_parting *at, const sb_flow_value *const state[2],
                              sb_finding *finding) {
    const char *name = name_of(state[0]);
    if (sb_starts_with(name, "torch.cuda") != sb_starts_with(name_of(state[1]), "torch.cuda")) {
        sb_cite_values(pair->verdict, finding, "generator", name, name_of(state[1]));
        sb_conclude(finding, SB_CAUSE_KERNEL,
                    "each device has its own generator, which draws other numbers from one seed",
                    "use the same kind of device, or draw on the CPU and move the result");
        return SB_OK;
    }
    history past[2];
    for (int side = 0; side < 2; side++)
        SB_TRY(read_history(pair, at->flow[side], state[side], &past[side]));
    if (past[0].count > 0 && past[1].count > 0 && !blame_seeding(pair, name, past, finding))
        blame_draws(pair, name, past, finding);
    return SB_OK;
}

sb_status sb_blame_streams(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    const sb_flow_op *a = at->node[0], *b = at->node[1];
    for (int64_t i = 0; a && b && i < a->input_count; i++) {
        const sb_flow_value *state[2] = {a->inputs[i],
                                         a->inputs[i]->is_generator ? find_same_generator(a, i, b) : NULL};
        if (state[1] && state[0]->hash != state[1]->hash)
            return blame_stream(pair, at, state, finding);
    }
    return SB_OK;
}

static const sb_flow_value *last_drawn(const sb_flow *flow, const char *shape) {
    for (const sb_flow_op *node = flow->nodes + flow->node_count; node-- > flow->nodes;)
        if (sb_is_op(node, SB_OP_DRAW) && node->output_count > 0 && sb_equal(node->outputs->shape, shape))
            return node->outputs;
    return NULL;
}

sb_status sb_blame_outside_draws(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    for (const sb_flow_value *value = at->flow[0].values; value < at->flow[0].values + at->flow[0].value_count;
         value++) {
        if (!value->is_generator || !sb_is_op(value->writer, SB_OP_DRAW) || sb_starts_with(name_of(value), "torch"))
            continue;
        const sb_flow_value *state[2] = {last_drawn(&at->flow[0], value->shape),
                                         last_drawn(&at->flow[1], value->shape)};
        if (state[0] && state[1] && state[0]->hash != state[1]->hash)
            return blame_stream(pair, at, state, finding);
    }
    return SB_OK;
}

bool sb_blame_seed_list(const sb_pair *pair, bool of_workers, sb_finding *finding) {
    for (int side = 0; side < 2; side++) {
        const sb_entries *mine = &pair->run[side]->header.seeds;
        for (const sb_entry *entry = mine->items; entry < mine->items + mine->count; entry++) {
            const sb_entry *theirs = sb_entries_find(&pair->run[!side]->header.seeds, entry->key);
            bool is_unseeded = sb_equal(entry->value, SB_UNSEEDED);
            // A later seed of one generator, as "torch #2", may have come after the place in question.
            bool differs = theirs && !sb_equal(entry->value, theirs->value) && !strchr(entry->key, '#');
            if ((strstr(entry->key, SB_WORKER) != NULL) != of_workers || !(is_unseeded || differs))
                continue;
            const char *seed[2];
            seed[side] = entry->value;
            seed[!side] = theirs ? theirs->value : "not used";
            return conclude_seed(pair, entry->key, seed, finding);
        }
    }
    return false;
}

bool sb_workers_draw(const sb_pair *pair) {
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < pair->run[side]->header.seeds.count; i++)
            if (strstr(pair->run[side]->header.seeds.items[i].key, SB_WORKER))
                return true;
    return false;
}
