// The anchors of a feature pyramid, placed as torchvision places them. They are numbered by level, row, column and
// shape, which is the order of a head's outputs. Their corners are whole numbers, and are worked out when needed.
#pragma once

#include "base/schema.h"

enum { SB_LEVELS = 5, SB_FINEST_LEVEL = 3 }; // P3 to P7, and Pn has a cell for every 2^n pixels
enum { SB_MOST_SCALES = 4, SB_MOST_ANCHOR_SHAPES = SB_MOST_SCALES * SB_MAX_REALS };

typedef struct {
    float x0, y0, x1, y1;
} sb_box;

typedef struct {
    int64_t size;    // the side of P3's smallest square anchor; it doubles with each level
    int64_t scales;  // sizes from one level's up to the next's
    sb_reals ratios; // of height to width
} sb_anchor_settings;

typedef struct {
    int64_t rows, columns, row_stride, column_stride;
    int64_t first, count; // of its anchors
    // Half the width and height of each shape of anchor.
    float half_width[SB_MOST_ANCHOR_SHAPES], half_height[SB_MOST_ANCHOR_SHAPES];
} sb_level;

typedef struct {
    sb_level levels[SB_LEVELS];
    int64_t shapes, count; // in a cell, and in all
} sb_anchors;

static inline int64_t sb_anchor_shapes(const sb_anchor_settings *settings) {
    return settings->scales * settings->ratios.count;
}

// For a canvas of that size.
sb_anchors sb_lay_anchors(const sb_anchor_settings *settings, int64_t rows, int64_t columns);

static inline sb_box sb_anchor_at(const sb_level *level, int64_t row, int64_t column, int64_t shape) {
    float x = (float)(column * level->column_stride), y = (float)(row * level->row_stride);
    float dx = level->half_width[shape], dy = level->half_height[shape];
    return (sb_box){x - dx, y - dy, x + dx, y + dy};
}

// By its number within the level.
sb_box sb_nth_anchor(const sb_anchors *anchors, const sb_level *level, int64_t index);

// Intersection over union; 0 for boxes that do not overlap.
float sb_box_overlap(sb_box a, sb_box b);

// A box as offsets from an anchor: the shift of its centre in the anchor's sizes, and the logarithms of its stretch.
enum { SB_OFFSETS = 4 };
void sb_encode_box(sb_box box, sb_box anchor, float offsets[SB_OFFSETS]);
sb_box sb_decode_box(const float offsets[SB_OFFSETS], sb_box anchor);
