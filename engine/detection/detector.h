// What makes a graph a detector: the settings of all that its training and evaluation do on the host.
#pragma once

#include "engine/detection/decoding.h"
#include "engine/detection/targets.h"

typedef struct sb_detector {
    int64_t classes;
    sb_anchor_settings anchors;
    sb_match_settings matching;
    sb_decode_settings decoding;
    int64_t logit_nodes[SB_LEVELS], offset_nodes[SB_LEVELS]; // the head's outputs
} sb_detector;

// A pass reads its targets from floats of this layout: the number of each class, and from here each sample's targets.
static inline int64_t sb_first_target_float(const sb_detector *detector) {
    return detector->classes;
}
