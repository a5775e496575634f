// A labelled image set, held in memory as bytes.
#pragma once

#include "capture/record.h"
#include "engine/data/data_config.h"

typedef enum { SB_TRAIN_SPLIT, SB_TEST_SPLIT, SB_VALIDATION_SPLIT, SB_SPLIT_COUNT } sb_data_split;
enum { SB_STORED_SPLITS = SB_VALIDATION_SPLIT }; // the last is held out of the first, and may be empty

#define SB_HOLD_OUT_STREAM "data/validation"

typedef struct {
    uint8_t *pixels; // [sample, row, column, channel]
    uint8_t *labels;
    int64_t count;
    const int32_t *numbers; // if the split is only some of these samples, which; or else NULL
} sb_samples;

typedef struct {
    sb_arena arena; // for the records and the numbers
    sb_shape sample;
    int64_t classes; // the largest label, and one
    sb_samples split[SB_SPLIT_COUNT];
    sb_data_record records[SB_STORED_SPLITS][2]; // images, labels
} sb_dataset;

// On failure too, the dataset must be released.
sb_status sb_dataset_load(const sb_data_config *config, sb_dataset *dataset) SB_MUST_USE;
// Moves the config's share of the training samples, drawn by the seed, into the validation split.
sb_status sb_dataset_hold_out(const sb_data_config *config, uint64_t seed, sb_dataset *dataset) SB_MUST_USE;
// Of the content of all that was loaded.
sb_status sb_dataset_digest(const sb_dataset *dataset, sb_digest *digest) SB_MUST_USE;
void sb_dataset_release(sb_dataset *dataset);

// The formats. Each fills in the shape and one split, and of its records the path and digests.
sb_status sb_load_idx(const sb_data_config *config, sb_data_split split, sb_dataset *dataset) SB_MUST_USE;
sb_status sb_generate_shapes(const sb_data_config *config, sb_data_split split, sb_dataset *dataset) SB_MUST_USE;

// Finishes the hash into hex that lives in the dataset.
sb_status sb_dataset_keep_digest(sb_dataset *dataset, sb_sha256 *sha, const char **hex) SB_MUST_USE;
