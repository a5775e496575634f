// From a data set to batches. A step's batch follows from the config and its number, so any thread may make it.
#pragma once

#include "engine/data/dataset.h"
#include "seeds/stream.h"

// What all who make batches share. It borrows the config and the dataset, and does not change once made.
typedef struct {
    const sb_data_config *config;
    const sb_dataset *dataset;
    int64_t batch_size, steps_per_epoch;
    sb_stream shuffle, augment[SB_AUGMENT_COUNT];
    float normalized[SB_MAX_REALS][256]; // each byte's value, by channel
} sb_sampler;

sb_status sb_sampler_start(sb_sampler *sampler, const sb_data_config *config, const sb_dataset *dataset,
                           int64_t batch_size, uint64_t seed) SB_MUST_USE;
// An epoch's last batch may be short.
int64_t sb_batch_samples(const sb_sampler *sampler, int64_t step);
void sb_sampler_list_streams(const sb_sampler *sampler, uint64_t seed, sb_arena *arena, sb_entries *seeds);

typedef struct {
    int64_t step, epoch, count;
    int32_t *samples, *labels;
    float *images;
} sb_batch;

// With room for a full batch. On failure too, it must be released.
sb_status sb_batch_allocate(const sb_sampler *sampler, sb_batch *batch) SB_MUST_USE;
void sb_batch_release(sb_batch *batch);

// One thread's copy of the current epoch's order. `samples` has room for the training split; start with epoch -1.
typedef struct {
    int64_t epoch;
    int32_t *samples;
} sb_epoch_order;

void sb_make_training_batch(const sb_sampler *sampler, int64_t step, sb_epoch_order *order, sb_batch *batch);
// Samples as they lie, with no augmentation.
void sb_make_test_batch(const sb_sampler *sampler, sb_data_split split, int64_t first, int64_t count, sb_batch *batch);
// A digest of everything that decides those batches.
sb_status sb_test_digest(const sb_sampler *sampler, sb_data_split split, sb_digest *digest) SB_MUST_USE;
