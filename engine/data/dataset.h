// A labelled image set: its sources, and the splits that are made of their samples.
#pragma once

#include "engine/data/source.h"

// A detector's batch is padded to a multiple of this in both directions.
enum { SB_CANVAS_MULTIPLE = 32 };

typedef struct {
    const sb_source *source;
    int64_t count;
    const int32_t *numbers; // if the split is only some of the source's samples, which; or else NULL
    sb_coco truth;          // for detection; image i is the split's sample i
} sb_samples;

static inline int32_t sb_sample_number(const sb_samples *samples, int64_t index) {
    return samples->numbers ? samples->numbers[index] : (int32_t)index;
}

// Hears of work that may take minutes, before it starts.
typedef struct {
    void (*notify)(void *context, const char *notice); // may be NULL
    void *context;
} sb_data_listener;

// It points into itself, so it must stay where it is.
typedef struct {
    sb_arena arena;
    sb_data_listener listener;
    sb_data_task task;
    sb_shape sample; // what the model gets; for detection, that of a square image
    int64_t classes;
    const char **class_names; // NULL if the format has none
    int64_t most_boxes;       // of any training image, and at least 1; 0 for classification

    sb_source stored[SB_SPLIT_COUNT];
    sb_samples split[SB_SPLIT_COUNT];                          // only the validation split may be empty
    sb_data_record records[SB_SPLIT_COUNT * SB_CONTENT_COUNT]; // the training split's come first
    int record_count;
    sb_entries streams;  // the keys name those that drew the splits
    sb_entries warnings; // the keys are lines for the user, which may quote file names
    const char *notice;  // of a split that was held out unasked; or NULL
} sb_dataset;

// The seed draws the splits that the data lacks. Borrows the config. On failure too, the dataset must be released.
sb_status sb_dataset_load(const sb_data_config *config, uint64_t seed, sb_data_listener listener, sb_dataset *dataset)
    SB_MUST_USE;
// Of the content of all that was loaded.
sb_digest sb_dataset_digest(const sb_dataset *dataset);
void sb_dataset_release(sb_dataset *dataset);

// A failure as it may go on record: without the name of a sample's file, if data.record_names forbids that.
const char *sb_without_file_name(sb_arena *arena, const char *failure);
