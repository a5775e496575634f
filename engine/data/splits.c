// Cuts the splits that the data lacks, or that the config asks for, out of the training samples.
#include "base/integers.h"
#include "engine/data/formats.h"

static const double default_test_share = 0.2;

typedef struct {
    const char *key; // that asks for it, and the name of its stream after "data/"
    double share;    // or 0 for the config's fold
    sb_data_split split;
} cut;

// Stable, so each class stays shuffled.
static sb_status sort_by_class(sb_dataset *dataset, int32_t **order) {
    const sb_samples *train = &dataset->split[SB_TRAIN_SPLIT];
    const int32_t *labels = train->source->labels;
    int64_t *next = sb_arena_allocate(&dataset->arena, dataset->classes + 1, sizeof *next);
    int32_t *sorted = sb_arena_allocate(&dataset->arena, train->count, sizeof *sorted);
    if (!next || !sorted)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < train->count; i++)
        next[labels[sb_sample_number(train, i)] + 1]++;
    for (int64_t label = 1; label < dataset->classes; label++)
        next[label] += next[label - 1];
    for (int64_t i = 0; i < train->count; i++)
        sorted[next[labels[sb_sample_number(train, (*order)[i])]]++] = (*order)[i];
    *order = sorted;
    return SB_OK;
}

// Taking evenly spaced places from an order that is sorted by class gives each class its share, to within one sample.
static sb_status choose(const sb_data_config *config, uint64_t seed, cut how, sb_dataset *dataset, bool *is_held) {
    int64_t count = dataset->split[SB_TRAIN_SPLIT].count, held = (int64_t)(how.share * (double)count + 0.5);
    const char *name = sb_arena_format(&dataset->arena, "data/%s", how.key);
    int32_t *order = sb_arena_allocate(&dataset->arena, count, sizeof *order);
    if (!order)
        return SB_NO_MEMORY;
    sb_stream stream = sb_stream_open(seed, name);
    sb_entries_add(&dataset->arena, &dataset->streams, (sb_entry){name, ""});
    sb_stream_permutation(stream, 0, order, (int32_t)count);
    bool by_class = config->task == SB_CLASSIFICATION && (how.share == 0 || config->format == SB_FORMAT_FOLDER);
    if (by_class)
        SB_TRY(sort_by_class(dataset, &order));
    for (int64_t place = 0; place < count; place++)
        is_held[order[place]] = how.share == 0 ? place % config->folds == config->fold
                                : by_class     ? (place + 1) * held / count > place * held / count
                                               : place < held;
    return SB_OK;
}

// Those of the samples with that mark, in their order.
static sb_status gather(sb_arena *arena, sb_samples from, const bool *marks, bool mark, sb_samples *to) {
    int64_t count = 0;
    for (int64_t i = 0; i < from.count; i++)
        count += marks[i] == mark;
    int32_t *numbers = sb_arena_allocate(arena, count, sizeof *numbers);
    sb_coco_image *images = sb_arena_allocate(arena, from.truth.images ? count : 0, sizeof *images);
    if (!numbers || !images)
        return SB_NO_MEMORY;
    *to = (sb_samples){from.source, 0, numbers, from.truth};
    for (int64_t i = 0; i < from.count; i++) {
        if (marks[i] != mark)
            continue;
        if (from.truth.images)
            images[to->count] = from.truth.images[i];
        numbers[to->count++] = sb_sample_number(&from, i);
    }
    if (from.truth.images)
        to->truth = (sb_coco){images, from.truth.classes, count, from.truth.class_count};
    return SB_OK;
}

static sb_status hold_out(const sb_data_config *config, uint64_t seed, cut how, sb_dataset *dataset) {
    sb_samples all = dataset->split[SB_TRAIN_SPLIT], *left = &dataset->split[SB_TRAIN_SPLIT];
    bool *is_held = sb_arena_allocate(&dataset->arena, all.count, sizeof *is_held);
    if (!is_held)
        return SB_NO_MEMORY;
    SB_TRY(choose(config, seed, how, dataset, is_held));
    SB_TRY(gather(&dataset->arena, all, is_held, true, &dataset->split[how.split]));
    SB_TRY(gather(&dataset->arena, all, is_held, false, left));
    if (left->count > 0 && left->count < all.count)
        return SB_OK;
    return SB_FAIL_AT(sb_schema_place(config->origin, how.key), sb_arena_format(&dataset->arena, "data.%s", how.key),
                      "leaves none of the %lld samples to %s on", (long long)all.count,
                      left->count == 0             ? "train"
                      : how.split == SB_TEST_SPLIT ? "test"
                                                   : "validate");
}

sb_status sb_make_splits(const sb_data_config *config, uint64_t seed, sb_dataset *dataset) {
    for (int split = 0; split < SB_SPLIT_COUNT; split++) {
        const sb_source *source = &dataset->stored[split];
        dataset->split[split] = (sb_samples){source, source->count, NULL, source->truth};
    }
    const sb_source *test = &dataset->stored[SB_TEST_SPLIT];
    if (test->count > 0 && config->test > 0)
        return SB_FAIL_AT_DATA(config, "test", "the data has a test split of its own, in %s; remove this key",
                               test->records[SB_IMAGES].path);
    bool fold_is_tested = config->folds > 0 && test->count == 0 && config->test == 0;
    if (config->folds > 0 && !fold_is_tested && config->validation > 0)
        return SB_FAIL_AT_DATA(config, "validation", "the fold is the validation split already; remove this key");

    if (fold_is_tested)
        SB_TRY(hold_out(config, seed, (cut){"folds", 0, SB_TEST_SPLIT}, dataset));
    else if (test->count == 0)
        SB_TRY(hold_out(config, seed,
                        (cut){"test", config->test > 0 ? config->test : default_test_share, SB_TEST_SPLIT}, dataset));
    if (test->count == 0 && config->test == 0 && !fold_is_tested)
        dataset->notice = sb_arena_format(
            &dataset->arena, "no test split was found in %s, so %lld of the %lld samples are held out; see data.test",
            config->path, (long long)dataset->split[SB_TEST_SPLIT].count,
            (long long)dataset->stored[SB_TRAIN_SPLIT].count);
    if (config->folds > 0 && !fold_is_tested)
        return hold_out(config, seed, (cut){"folds", 0, SB_VALIDATION_SPLIT}, dataset);
    if (config->validation > 0)
        return hold_out(config, seed, (cut){"validation", config->validation, SB_VALIDATION_SPLIT}, dataset);
    return SB_OK;
}
