// The `data` section of a config.
#pragma once

#include "base/schema.h"

typedef enum { SB_FORMAT_IDX, SB_FORMAT_SHAPES, SB_FORMAT_FOLDER, SB_FORMAT_COCO } sb_data_format;
typedef enum { SB_CLASSIFICATION, SB_DETECTION } sb_data_task;

typedef enum { SB_TRAIN_SPLIT, SB_TEST_SPLIT, SB_VALIDATION_SPLIT, SB_SPLIT_COUNT } sb_data_split;
extern const char *const sb_split_names[SB_SPLIT_COUNT];
// What a split is stored as.
typedef enum { SB_IMAGES, SB_LABELS, SB_CONTENT_COUNT } sb_data_content;

typedef enum {
    SB_AUGMENT_FLIP,
    SB_AUGMENT_CROP,
    SB_AUGMENT_RESIZED_CROP,
    SB_AUGMENT_RESIZE,
    SB_AUGMENT_COUNT,
} sb_augment_kind;
extern const char *const sb_augment_names[SB_AUGMENT_COUNT + 1];

typedef struct {
    sb_augment_kind kind;
    double p;              // flip
    int64_t padding;       // crop
    sb_reals scale, ratio; // resized_crop: the least and the most
    sb_integers sizes;     // resize
} sb_augment;

// In place of the name of a split's file or folder.
#define SB_FIND_IT "auto"
#define SB_LEAVE_IT "none"

typedef struct {
    const sb_yaml *origin; // for errors that only the data can show
    bool is_recorded;      // it comes from a run file, so its path may be another machine's
    sb_data_format format;
    sb_data_task task;
    const char *path;
    const char *files[SB_SPLIT_COUNT][SB_CONTENT_COUNT]; // under the path
    bool record_names;                                   // of sample files, in the run file
    int64_t samples, test_samples;                       // shapes

    double test, validation; // the shares to hold out of the training data; `test` is 0 if it was not given
    int64_t folds, fold;
    bool shuffle, drop_last;

    int64_t channels;
    int64_t size[2];    // rows and columns; for detection, the first is the shorter side
    int64_t max_size;   // detection: of the longer side
    sb_integers resize; // folder: the shorter side before the crop, or both sides
    sb_reals mean, std;
    sb_augment augment[SB_AUGMENT_COUNT]; // in the order in which they apply
    int augment_count;
    int64_t workers;
} sb_data_config;

// For sb_schema_expand_variants.
const char *sb_augment_short_key(const char *name);

sb_status sb_read_data_config(sb_schema *schema, const sb_yaml *map, sb_data_config *config) SB_MUST_USE;
// NULL if the config has none of that kind.
const sb_augment *sb_find_augment(const sb_data_config *config, sb_augment_kind kind);

#define SB_FAIL_AT_DATA(config, key, ...) SB_FAIL_AT(sb_schema_place((config)->origin, key), "data." key, __VA_ARGS__)
