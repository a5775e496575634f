// How a stored image becomes a sample: a part of it is resized, and the result is cropped, padded or mirrored. A view
// follows from sizes and random draws alone, so it is known before any pixel is read.
#pragma once

#include "engine/data/dataset.h"

typedef struct {
    sb_rectangle part; // of the stored image
    sb_extent resized; // what that part becomes
    sb_extent extent;  // of the sample
    // The sample's pixel (row, column) is the resized one at (row + down, direction * column + across), or else black.
    int64_t down, across, direction;
} sb_view;

// Whose random draws: the sample at `place` in the batch of `step`.
typedef struct {
    const sb_stream *streams; // by kind of augmentation
    uint64_t step, place;
} sb_view_draws;

sb_view sb_training_view(const sb_data_config *config, const sb_dataset *dataset, sb_extent stored,
                         sb_view_draws draws);
sb_view sb_test_view(const sb_data_config *config, const sb_dataset *dataset, sb_extent stored);
// With the shorter side at `shorter`, unless that would make the longer side exceed `longest`.
sb_extent sb_fit_extent(sb_extent stored, int64_t shorter, int64_t longest);

enum { SB_BOX_FLOATS = 5 }; // x0, y0, x1, y1, and the class

// Whether the box is one to train on: no crowd, and with some area inside its image.
bool sb_is_target(const sb_coco_image *image, const sb_coco_box *box);
// Writes such a box as it lies in the view. False if rounding leaves it no area.
bool sb_view_box(const sb_view *view, const sb_coco_image *image, const sb_coco_box *box, float corners[SB_BOX_FLOATS]);
