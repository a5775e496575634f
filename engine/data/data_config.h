// The `data` section of a config.
#pragma once

#include "base/schema.h"

typedef enum { SB_FORMAT_IDX, SB_FORMAT_SHAPES } sb_data_format;
typedef enum { SB_AUGMENT_FLIP, SB_AUGMENT_CROP, SB_AUGMENT_COUNT } sb_augment_kind;
extern const char *const sb_augment_names[SB_AUGMENT_COUNT + 1];

typedef struct {
    sb_augment_kind kind;
    double p;        // flip
    int64_t padding; // crop
} sb_augment;

typedef struct {
    const sb_yaml *origin; // for errors that only the data can show
    bool is_recorded;      // it comes from a run file, so its path may be another machine's
    sb_data_format format;
    const char *path;
    bool shuffle, drop_last;
    double validation; // the share of the training data to hold out
    sb_reals mean, std;
    sb_augment augment[SB_AUGMENT_COUNT]; // in the order in which they apply
    int augment_count;
    int64_t workers;

    const char *files[2][2];                       // idx: [train, test][images, labels]
    int64_t samples, test_samples, size, channels; // shapes
} sb_data_config;

// For sb_schema_expand_variants.
const char *sb_augment_short_key(const char *name);

sb_status sb_read_data_config(sb_schema *schema, const sb_yaml *map, sb_data_config *config) SB_MUST_USE;
