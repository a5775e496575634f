// The ops that end a detector. No config names them, so a model fills in their settings itself.
#pragma once

#include "engine/detection/detector.h"
#include "engine/graph/op.h"

// Its inputs are the images and their boxes, and its settings the sb_detector. It launches nothing: it puts on record
// the targets that the trainer has left in SB_REGION_TARGETS.
extern const sb_op sb_match_anchors_op;

// Of one level's outputs against those targets. Each gives the mean over the samples of a sum over the anchors.
typedef struct {
    const sb_detector *detector;
    int level;
    double alpha, gamma; // of the focal loss
    double beta;         // of the smooth L1 loss, which with 0 is the L1 loss
} sb_anchor_loss;
extern const sb_op sb_focal_loss_op, sb_smooth_l1_loss_op;

// Of two losses. Each loss starts its own gradient, so none passes through this.
extern const sb_op sb_add_losses_op;
