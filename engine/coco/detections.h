// What the metric and the results file must agree on. Private to engine/coco/.
#pragma once

#include "engine/coco/coco.h"

sb_status sb_check_detections(const sb_coco *truth, const sb_detection *detections, int64_t count) SB_MUST_USE;

static inline sb_coco_box sb_detection_box(const sb_detection *detection) {
    double width = (double)detection->x1 - detection->x0, height = (double)detection->y1 - detection->y0;
    return (sb_coco_box){detection->x0, detection->y0, width, height, width * height, detection->label};
}
