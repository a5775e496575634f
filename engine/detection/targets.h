// What each anchor of an image should learn, by torchvision's rules of matching. It is worked out on the host.
#pragma once

#include "engine/detection/anchors.h"

// A row of a batch's boxes.
typedef struct {
    sb_box box;
    float label; // below 0 in the rows that are left over
} sb_labelled_box;

enum { SB_BACKGROUND = -1, SB_IGNORED = -2 };

// All floats, so that the losses read an array of these as a tensor.
typedef struct {
    float label;   // a class, SB_BACKGROUND or SB_IGNORED
    float divisor; // of its losses: how many of the image's anchors have a class, or 1 if none has
    float offsets[SB_OFFSETS];
} sb_target;

enum { SB_TARGET_FLOATS = sizeof(sb_target) / sizeof(float) };

// Bounds on an anchor's overlap with the box that it overlaps most. Between them it is ignored.
typedef struct {
    double foreground, background;
} sb_match_settings;

// `targets` has one for each anchor. Whatever its overlaps, a box gets the anchors that overlap it most.
sb_status sb_match_anchors(const sb_anchors *anchors, const sb_match_settings *settings, const sb_labelled_box *boxes,
                           int64_t box_count, sb_target *targets) SB_MUST_USE;
