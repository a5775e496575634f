// The samples of one split as a format stores them. Sizes and labels are known from the start; pixels are read when a
// batch needs them, on any thread, and that may fail. All but `pixels` lives in the data set's arena.
#pragma once

#include "capture/record.h"
#include "engine/coco/coco.h"
#include "engine/data/data_config.h"
#include "engine/images/image.h"
#include "seeds/stream.h"

typedef struct {
    int64_t rows, columns;
} sb_extent;

typedef struct {
    const char *path; // to open it by
    const char *name; // under data.path, in NFC
    sb_digest digest;
} sb_source_file;

typedef struct sb_source sb_source;

// On success the image must be released.
typedef sb_status sb_image_reader(const sb_source *source, int32_t sample, sb_image *image);

struct sb_source {
    const sb_data_config *config;
    int64_t count;      // 0 if the data has no such split
    sb_extent *extents; // NULL if all have the next
    sb_extent common_extent;
    int32_t *labels; // for classification
    sb_coco truth;   // for detection

    uint8_t *pixels;       // [sample, row, column, channel] if the format holds them all; or else NULL
    sb_image_reader *read; // if it does not
    sb_source_file *files; // if each sample is one
    sb_stream stream;      // if they are generated

    // The format fills in the paths and digests.
    sb_data_record records[SB_CONTENT_COUNT];
};

static inline sb_extent sb_stored_extent(const sb_source *source, int32_t sample) {
    return source->extents ? source->extents[sample] : source->common_extent;
}
