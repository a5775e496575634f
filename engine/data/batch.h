// From a data set to batches. A step's batch follows from the config and its number, so any thread may make it. It is
// first outlined, which settles all but its pixels, and then filled.
#pragma once

#include "engine/data/view.h"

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
// No batch of the split has more rows, or more columns.
sb_extent sb_largest_canvas(const sb_sampler *sampler, sb_data_split split);
// A digest of everything that decides the batches of the test or the validation split.
sb_digest sb_test_digest(const sb_sampler *sampler, sb_data_split split);

typedef struct {
    sb_data_split split;
    int64_t step, epoch; // of a training batch
    int64_t first;       // of any other: its first sample's index in the split
    int64_t count;
    // The canvas: the largest of the extents in each direction, for detection rounded up to SB_CANVAS_MULTIPLE.
    int64_t rows, columns;
    int32_t *samples;   // their numbers in the source
    int32_t *labels;    // all 0 for detection
    sb_extent *extents; // of each image, which lies at the top left of the canvas; the rest of that is +0
    // For detection, [count, most_boxes, SB_BOX_FLOATS] in the canvas's pixels. Unused rows come last, and have the
    // class -1. Only training batches have boxes; the others are judged by their split's truth.
    float *boxes;
    float *images; // dense [count, rows, columns, channels]
    sb_view *views;
} sb_batch;

// With room for the outline of a full batch, and no images. On failure too, it must be released.
sb_status sb_batch_allocate(const sb_sampler *sampler, sb_batch *batch) SB_MUST_USE;
// Adds room for that many images on a canvas of up to that size.
sb_status sb_batch_allocate_images(const sb_sampler *sampler, int64_t count, sb_extent canvas, sb_batch *batch)
    SB_MUST_USE;
void sb_batch_release(sb_batch *batch);

// A copy of the order of the last epoch that was asked for.
typedef struct {
    int64_t epoch;
    int32_t *samples; // release it with sb_free
} sb_epoch_order;

sb_status sb_epoch_order_allocate(const sb_sampler *sampler, sb_epoch_order *order) SB_MUST_USE;

void sb_outline_training_batch(const sb_sampler *sampler, int64_t step, sb_epoch_order *order, sb_batch *batch);
// Samples as they lie, with no augmentation; no more than the batch size.
void sb_outline_test_batch(const sb_sampler *sampler, sb_data_split split, int64_t first, int64_t count,
                           sb_batch *batch);
// Reads and transforms the image at one place of an outlined batch. Threads may fill different places at once.
sb_status sb_fill_batch_place(const sb_sampler *sampler, const sb_batch *batch, int64_t place) SB_MUST_USE;
