// From a head's outputs for one image to its detections, on the host: the best candidates of each level, and then
// non-maximum suppression within each class. Ties go to the finer level, the earlier anchor and the lower class.
#pragma once

#include "engine/detection/anchors.h"

typedef struct {
    double score_threshold, nms_overlap;
    int64_t candidates, detections; // the most from each level, and in the end
} sb_decode_settings;

typedef struct {
    const float *logits[SB_LEVELS];  // [anchor, class]
    const float *offsets[SB_LEVELS]; // [anchor, SB_OFFSETS]
    int64_t classes;
    int64_t rows, columns; // of the image on the canvas; boxes are cut to it
} sb_head_outputs;

typedef struct {
    sb_box box;
    float score;
    int32_t label;
} sb_scored_box;

// The best come first. They live in the arena.
sb_status sb_decode_detections(sb_arena *arena, const sb_anchors *anchors, const sb_decode_settings *settings,
                               const sb_head_outputs *head, sb_scored_box **found, int64_t *count) SB_MUST_USE;
