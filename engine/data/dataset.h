// A labelled image set, held in memory as bytes.
#pragma once

#include "capture/record.h"
#include "engine/data/data_config.h"

typedef enum { SB_TRAIN_SPLIT, SB_TEST_SPLIT, SB_SPLIT_COUNT } sb_data_split;

typedef struct {
    uint8_t *pixels; // [sample, row, column, channel]
    uint8_t *labels;
    int64_t count;
} sb_samples;

typedef struct {
    sb_arena arena; // for the records
    sb_shape sample;
    int64_t classes; // the largest label, and one
    sb_samples split[SB_SPLIT_COUNT];
    sb_data_record records[SB_SPLIT_COUNT][2]; // images, labels
} sb_dataset;

// On failure too, the dataset must be released.
sb_status sb_dataset_load(const sb_data_config *config, sb_dataset *dataset) SB_MUST_USE;
void sb_dataset_release(sb_dataset *dataset);

// The formats. Each fills in the shape and one split, and of its records the path and digests.
sb_status sb_load_idx(const sb_data_config *config, sb_data_split split, sb_dataset *dataset) SB_MUST_USE;
sb_status sb_generate_shapes(const sb_data_config *config, sb_data_split split, sb_dataset *dataset) SB_MUST_USE;

// Finishes the hash into hex that lives in the dataset.
sb_status sb_dataset_keep_digest(sb_dataset *dataset, sb_sha256 *sha, const char **hex) SB_MUST_USE;
