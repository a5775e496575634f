// From a file's categories to a model's classes. Private to engine/coco/.
#pragma once

#include "engine/coco/coco.h"

typedef struct {
    int64_t id;
    const char *name, *parent; // its supercategory, or ""
    int64_t box_count;
    int32_t label; // -1 if it is no class, and then it has no boxes
} sb_category;

// Gives labels to the categories, which are sorted by id, and classes to `coco`, as sb_coco_read describes.
sb_status sb_assign_classes(sb_arena *arena, sb_category *categories, int64_t count, const sb_coco *training,
                            sb_coco *coco) SB_MUST_USE;
