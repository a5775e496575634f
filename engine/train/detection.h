// What a detector adds to a training: canvases that change from step to step, targets for its anchors, and detections.
#pragma once

#include "base/text.h"
#include "engine/detection/detector.h"
#include "engine/train/trainer.h"

// Plans the largest passes of the first `steps` steps, and with `evaluates` of the evaluations. Any other is planned
// when it comes, within the memory of those.
sb_status sb_plan_canvases(sb_trainer *trainer, const sb_sampler *sampler, int64_t steps, bool evaluates) SB_MUST_USE;

// Matches the anchors of a shard, whose samples start at `first`, and puts the targets where its pass reads them.
sb_status sb_feed_targets(sb_trainer *trainer, const sb_batch *batch, int64_t first, const sb_pass_kind *kind)
    SB_MUST_USE;

// Appends an sb_detection for all that the pass has just found in a batch of one image.
sb_status sb_collect_detections(sb_trainer *trainer, const sb_pass *pass, const sb_coco *truth, const sb_batch *batch,
                                sb_arena *arena, sb_text *found) SB_MUST_USE;
// Joins the ranks' shares of those in trainer->detections, and gives their precision.
sb_status sb_judge_detections(sb_trainer *trainer, const sb_coco *truth, const sb_text *shares, int count,
                              sb_evaluation *result) SB_MUST_USE;
