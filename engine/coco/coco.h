// COCO's formats and metric: the ground truth of a detection data set, average precision, and the results file.
#pragma once

#include "base/memory.h"
#include "base/sha256.h"

// As the file has it, so it may reach beyond its image, or have no width or height.
typedef struct {
    double x, y, width, height; // pixels from the top left corner of the upright image
    double area;                // the file's, or else width * height
    int32_t label;              // an index into the classes
    bool crowd;
    bool has_id_0; // which pycocotools takes for "no match"
} sb_coco_box;

typedef struct {
    int64_t id;
    const char *text_id;   // in place of `id` where the file has a string; or else NULL
    const char *file_name; // with '/' between folders
    int64_t rows, columns; // 0 where the file gives none
    const sb_coco_box *boxes;
    int64_t box_count;
} sb_coco_image;

typedef struct {
    int64_t id;
    const char *name;
    bool unlisted; // only the training file has this class, so it has no id here
} sb_coco_class;

// A plain view: generated data can fill one, and a copy with fewer images is a subset.
typedef struct {
    const sb_coco_image *images; // the reader sorts them by id; ties in score go to the earlier image
    const sb_coco_class *classes;
    int64_t image_count, class_count;
} sb_coco;

// Reads a file of annotations into the arena, and gives the SHA-256 of its bytes. Without `training`, the classes are
// the file's categories in the order of their ids, less Roboflow's parent category. With it, they are the training
// file's, matched by name, with this file's ids.
sb_status sb_coco_read(sb_arena *arena, const char *path, const sb_coco *training, sb_coco *coco, sb_digest *digest)
    SB_MUST_USE;

typedef struct {
    int64_t image; // an index into the images
    int32_t label;
    float score;
    float x0, y0, x1, y1; // in the pixels of the original image
} sb_detection;

// From 0 to 1. All are -1, as in pycocotools, if there is no box to find.
typedef struct {
    double ap, ap50, ap75;
} sb_coco_precision;

// Detections may come in any order, but for ties in score within an image, which go to the earlier one. The best 100
// of each image and class count. One that is not finite is an error.
sb_status sb_coco_evaluate(const sb_coco *truth, const sb_detection *detections, int64_t count,
                           sb_coco_precision *precision) SB_MUST_USE;

// As COCO results JSON, which appears whole or not at all. pycocotools reads from it the very numbers evaluated here.
sb_status sb_coco_write_results(const char *path, const sb_coco *truth, const sb_detection *detections, int64_t count)
    SB_MUST_USE;
