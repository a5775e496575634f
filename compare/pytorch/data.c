// Why the model was given other data: other samples, or other values for them.
#include "base/integers.h"
#include "compare/pytorch/blame.h"

enum { MOST_NAMES = 4 };

static const char *name_at(const sb_pair *pair, const char *names, int64_t index) {
    for (; index > 0 && *names; index--)
        names += strcspn(names, "\n") + (strchr(names, '\n') != NULL);
    return SB_SAY(pair, "%.*s", (int)strcspn(names, "\n"), names);
}

static sb_status look_elsewhere(const sb_pair *pair, int side, sb_sample_gap *gap) {
    const sb_sample_list *mine = &gap->list[side], *theirs = &gap->list[!side];
    bool *found = sb_arena_allocate(pair->arena, mine->count, sizeof *found);
    if (!found)
        return SB_NO_MEMORY;
    SB_TRY(sb_run_find_samples(pair->run[!side], mine->hashes, mine->count, found));
    int64_t count = 0;
    for (int64_t i = 0; i < sb_min(mine->count, theirs->count); i++)
        count += found[i] && mine->hashes[i] != theirs->hashes[i];
    gap->are_elsewhere &= 2 * count >= gap->differing;
    return SB_OK;
}

sb_status sb_compare_samples(const sb_pair *pair, int64_t step, int shard, sb_sample_gap *gap) {
    *gap = (sb_sample_gap){0};
    for (int side = 0; side < 2; side++)
        SB_TRY(sb_run_read_samples(pair->run[side], step - pair->offset[side], shard, pair->arena, &gap->list[side]));
    const sb_sample_list *a = &gap->list[0], *b = &gap->list[1];
    for (int64_t i = sb_min(a->count, b->count) - 1; i >= 0; i--) {
        if (a->hashes[i] != b->hashes[i]) {
            gap->differing++;
            gap->first_differing = i;
        }
    }
    gap->same_names = *a->names && sb_equal(a->names, b->names);
    gap->other_names = *a->names && *b->names && !gap->same_names;
    gap->are_elsewhere = gap->differing > 0;
    for (int side = 0; side < 2 && gap->are_elsewhere; side++)
        SB_TRY(look_elsewhere(pair, side, gap));
    return SB_OK;
}

static const char *list_names(const sb_pair *pair, const sb_sample_list *list, int64_t first) {
    const char *text = first > 0 ? "..., " : "";
    for (int64_t i = first; i < sb_min(list->count, first + MOST_NAMES); i++)
        text = SB_SAY(pair, "%s%s%s", text, i > first ? ", " : "", name_at(pair, list->names, i));
    return list->count > first + MOST_NAMES ? SB_SAY(pair, "%s, ...", text) : text;
}

bool sb_blame_order(const sb_pair *pair, const sb_sample_gap *gap, sb_finding *finding) {
    if (gap->other_names)
        sb_cite_values(pair->verdict, finding, "samples in the batch",
                       list_names(pair, &gap->list[0], gap->first_differing),
                       list_names(pair, &gap->list[1], gap->first_differing));
    bool by_sampler = finding->evidence.count > gap->other_names;
    const char *hash_seed = sb_entries_value(&pair->run[0]->header.environment, "env.PYTHONHASHSEED");
    if (!by_sampler && !sb_cite(pair->verdict, finding, SB_ROLE_ORDER) && sb_equal(hash_seed, "random"))
        sb_cite_values(pair->verdict, finding, "env.PYTHONHASHSEED", hash_seed, hash_seed);
    return sb_conclude(finding, SB_CAUSE_DATA_ORDER,
                       gap->are_elsewhere && !by_sampler ? "the runs have the same samples in another order or split"
                                                         : "the batches hold other samples",
                       by_sampler
                           ? "give both loaders the same data set, sampler and settings, and call set_epoch in both"
                           : "sort the list of samples before it is shuffled or split: the order of a set of "
                             "strings follows PYTHONHASHSEED, and that of listdir and glob the file system");
}

bool sb_blame_sample_values(const sb_pair *pair, const sb_sample_gap *gap, sb_finding *finding) {
    const char *reason = "the data has other values on its way in";
    if (gap->differing > 0) {
        int64_t row = gap->first_differing;
        const char *name = gap->same_names ? SB_SAY(pair, "sample %s", name_at(pair, gap->list[0].names, row))
                                           : SB_SAY(pair, "row %lld", (long long)row);
        sb_cite_values(pair->verdict, finding, SB_SAY(pair, "hash of %s", name),
                       sb_say_hash(pair, gap->list[0].hashes[row]), sb_say_hash(pair, gap->list[1].hashes[row]));
        reason = SB_SAY(pair, "%lld of %lld samples in the batch %s other values, %s %s", (long long)gap->differing,
                        (long long)gap->list[0].count, gap->differing == 1 ? "has" : "have",
                        gap->differing == 1 ? "namely" : "beginning with", name);
    }
    sb_cite(pair->verdict, finding, SB_ROLE_DATA_LIBRARY);
    bool is_few = gap->differing > 0 && 2 * gap->differing <= gap->list[0].count;
    return sb_conclude(finding, SB_CAUSE_DATA_CONTENT, reason,
                       is_few ? "compare that sample's file in both places, and how each run decodes it"
                              : "compare the data files, and the decoding, resizing, normalization and augmentation");
}

bool sb_blame_sample_count(const sb_pair *pair, int64_t a, int64_t b, sb_finding *finding) {
    if (a == b || a == 0 || b == 0)
        return false;
    const char *counts[2] = {SB_SAY(pair, "%lld", (long long)a), SB_SAY(pair, "%lld", (long long)b)};
    sb_cite_values(pair->verdict, finding, "samples in the step", counts[0], counts[1]);
    sb_cite_config_with(pair, finding, counts[0], counts[1]);
    return sb_conclude(finding, SB_CAUSE_HYPERPARAMETER, "the batch size differs",
                       "use the same batch size, and accumulate as many batches");
}

static bool cite_loader(const sb_pair *pair, const sb_parting *at, const char *key, sb_finding *finding) {
    return at->node[0] && at->node[1] && sb_cite_op_word(pair, at, key, finding);
}

static bool blame_loader_settings(const sb_pair *pair, const sb_parting *at, const sb_sample_gap *gap,
                                  sb_finding *finding) {
    if (cite_loader(pair, at, "sampler.num_replicas", finding)) {
        cite_loader(pair, at, "sampler", finding);
        return sb_conclude(finding, SB_CAUSE_DISTRIBUTION, "the samples are shared out between the ranks differently",
                           "give both runs' loaders the same DistributedSampler");
    }
    if (cite_loader(pair, at, "batch_size", finding)) {
        const sb_difference *size = &finding->evidence.items[finding->evidence.count - 1];
        sb_cite_config_with(pair, finding, size->value[0], size->value[1]);
        return sb_conclude(finding, SB_CAUSE_HYPERPARAMETER, "the batch size differs", "use the same batch size");
    }
    if (cite_loader(pair, at, "sampler.seed", finding))
        return sb_conclude(finding, SB_CAUSE_SEED, "the samplers were seeded differently", "give both the same seed");
    bool other_sampler = false;
    for (const char *const *key = (const char *const[]){"sampler", "sampler.epoch", "sampler.shuffle",
                                                        "sampler.weights", "drop_last", "samples", NULL};
         *key && !gap->same_names; key++)
        other_sampler |= cite_loader(pair, at, *key, finding);
    return other_sampler && sb_blame_order(pair, gap, finding);
}

static bool blame_workers(const sb_pair *pair, const sb_parting *at, sb_finding *finding) {
    if (!sb_workers_draw(pair))
        return false;
    bool other_count = cite_loader(pair, at, "num_workers", finding);
    if (cite_loader(pair, at, "persistent_workers", finding) || other_count)
        return sb_conclude(finding, SB_CAUSE_RNG_STREAM,
                           "the samples draw random numbers, and each loader worker has a stream of its own",
                           "use as many workers in both runs, or seed each sample's draws by its index and the epoch");
    return false;
}

static bool has_same_rows(const sb_parting *at) {
    const sb_flow_op *a = at->node[0], *b = at->node[1];
    return a && b && a->output_count == 2 && b->output_count == 2 &&
           sb_equal(a->outputs[1].shape, SB_SHAPE_ANY_ORDER) && a->outputs[1].hash == b->outputs[1].hash;
}

sb_status sb_blame_data(const sb_pair *pair, const sb_parting *at, int64_t step, sb_finding *finding) {
    const sb_flow_op *node = sb_parting_node(at);
    bool at_sampler = sb_is_op(node, SB_OP_SAMPLER), at_batch = sb_is_op(node, SB_OP_BATCH);
    sb_sample_gap gap;
    SB_TRY(sb_compare_samples(pair, step, at->flow[0].shard, &gap));
    gap.are_elsewhere |= has_same_rows(at);
    if ((at_sampler || at_batch) && blame_loader_settings(pair, at, &gap, finding))
        return SB_OK;
    if (at_batch && sb_blame_seed_list(pair, true, finding))
        return SB_OK;

    // The seed of a loader's workers matters only if they draw.
    bool in_workers = at_batch && !sb_either_says(at, "~num_workers=0 ");
    if (at_batch && blame_workers(pair, at, finding))
        return SB_OK;
    if (!in_workers || sb_workers_draw(pair) || !gap.same_names)
        SB_TRY(sb_blame_streams(pair, at, finding));
    if (sb_is_explained(finding)) {
        finding->confidence = at_sampler || at_batch ? finding->confidence : SB_MEDIUM;
        return SB_OK;
    }
    if (!at_sampler && !at_batch && sb_cite_shapes(pair, at, "shape", &(sb_finding){0}) &&
        sb_blame_sample_count(pair, gap.list[0].count, gap.list[1].count, finding))
        return SB_OK;

    // A data set that was drawn, shuffled or split during set-up has no edge to the generator, but differs throughout.
    bool is_order = at_sampler || gap.are_elsewhere;
    bool is_throughout = is_order || (step == 0 && 2 * gap.differing > gap.list[0].count);
    bool by_hash_seed = is_order && sb_cite(pair->verdict, &(sb_finding){0}, SB_ROLE_ORDER);
    if (is_throughout && !by_hash_seed && (at_sampler || at_batch)) {
        sb_finding by_chance = *finding;
        SB_TRY(sb_blame_outside_draws(pair, at, &by_chance));
        if (!sb_is_explained(&by_chance) && step == 0)
            sb_blame_seed_list(pair, false, &by_chance);
        // Python's own generator shuffles and picks names, and hardly ever makes the values of a data set.
        if (sb_is_explained(&by_chance) &&
            (is_order || strstr(by_chance.reason, "numpy") || strstr(by_chance.reason, "torch"))) {
            *finding = by_chance;
            finding->confidence = SB_MEDIUM;
            return SB_OK;
        }
    }
    (is_order ? sb_blame_order : sb_blame_sample_values)(pair, &gap, finding);
    return SB_OK;
}
