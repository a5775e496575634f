#include "engine/data/dataset.h"

#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "seeds/stream.h"

sb_status sb_dataset_keep_digest(sb_dataset *dataset, sb_sha256 *sha, const char **hex) {
    sb_digest digest;
    SB_TRY(sb_sha256_finish(sha, &digest));
    *hex = sb_arena_copy(&dataset->arena, sb_digest_hex(&digest).text);
    return sb_arena_status(&dataset->arena);
}

// A sum of the samples' hashes. It lets a verdict tell a reordered copy of a data set from a changed one.
static const char *unordered_digest(sb_dataset *dataset, const sb_samples *samples) {
    int64_t size = sb_shape_count(&dataset->sample);
    uint64_t sum = 0;
    for (int64_t sample = 0; sample < samples->count; sample++) {
        uint64_t hash = sb_hash_append((uint64_t)size, samples->labels[sample]);
        for (int64_t at = 0; at < size; at += 8) {
            uint64_t word = 0;
            memcpy(&word, samples->pixels + sample * size + at, (size_t)sb_min(8, size - at));
            hash = sb_hash_mix(hash ^ word);
        }
        sum += hash;
    }
    return sb_arena_format(&dataset->arena, "%016llx", (unsigned long long)sum);
}

static sb_status check_by_channel(const sb_data_config *config, const char *key, const sb_reals *values,
                                  int64_t channels) {
    if (values->count == 1 || values->count == channels)
        return SB_OK;
    return SB_FAIL_AT(sb_schema_place(config->origin, key + strlen("data.")), key,
                      "has %d numbers, but the images have %lld channel%s", values->count, (long long)channels,
                      channels == 1 ? "" : "s");
}

sb_status sb_dataset_load(const sb_data_config *config, sb_dataset *dataset) {
    static const char *const split_names[] = {"train", "test"}, *const contents[] = {"images", "labels"};
    *dataset = (sb_dataset){0};
    for (sb_data_split split = 0; split < (int)SB_STORED_SPLITS; split++) {
        SB_TRY(config->format == SB_FORMAT_IDX ? sb_load_idx(config, split, dataset)
                                               : sb_generate_shapes(config, split, dataset));
        const sb_samples *samples = &dataset->split[split];
        for (int64_t i = 0; i < samples->count; i++)
            dataset->classes = sb_max(dataset->classes, samples->labels[i] + 1);
        const char *unordered = unordered_digest(dataset, samples);
        for (int i = 0; i < 2; i++) {
            sb_data_record *record = &dataset->records[split][i];
            record->name = sb_arena_format(&dataset->arena, "%s_%s", split_names[split], contents[i]);
            record->split = split_names[split];
            record->samples = samples->count;
            record->unordered = unordered;
        }
    }
    SB_TRY(check_by_channel(config, "data.mean", &config->mean, dataset->sample.size[2]));
    SB_TRY(check_by_channel(config, "data.std", &config->std, dataset->sample.size[2]));
    return sb_arena_status(&dataset->arena);
}

static int number_order(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

sb_status sb_dataset_hold_out(const sb_data_config *config, uint64_t seed, sb_dataset *dataset) {
    if (config->validation == 0)
        return SB_OK;
    sb_samples *train = &dataset->split[SB_TRAIN_SPLIT];
    int64_t held = (int64_t)(config->validation * (double)train->count + 0.5), left = train->count - held;
    if (held == 0 || left == 0)
        return SB_FAIL_AT(sb_schema_place(config->origin, "validation"), "data.validation",
                          "leaves none of the %lld samples to %s on", (long long)train->count,
                          held == 0 ? "validate" : "train");
    int32_t *numbers = sb_arena_allocate(&dataset->arena, train->count, sizeof *numbers);
    if (!numbers)
        return SB_NO_MEMORY;
    sb_stream stream;
    SB_TRY(sb_stream_open(seed, SB_HOLD_OUT_STREAM, &stream));
    sb_stream_permutation(stream, 0, numbers, (int32_t)train->count);
    qsort(numbers, (size_t)held, sizeof *numbers, number_order); // both keep the order of the file
    qsort(numbers + held, (size_t)left, sizeof *numbers, number_order);
    dataset->split[SB_VALIDATION_SPLIT] = (sb_samples){train->pixels, train->labels, held, numbers};
    train->count = left;
    train->numbers = numbers + held;
    return SB_OK;
}

sb_status sb_dataset_digest(const sb_dataset *dataset, sb_digest *digest) {
    sb_sha256 sha = sb_sha256_start();
    for (int split = 0; split < SB_STORED_SPLITS; split++)
        for (int i = 0; i < 2; i++)
            sb_sha256_add_text(&sha, dataset->records[split][i].sha256);
    return sb_sha256_finish(&sha, digest);
}

void sb_dataset_release(sb_dataset *dataset) {
    for (sb_data_split split = 0; split < (int)SB_STORED_SPLITS; split++) {
        sb_free(dataset->split[split].pixels);
        sb_free(dataset->split[split].labels);
    }
    sb_arena_release(&dataset->arena);
}
