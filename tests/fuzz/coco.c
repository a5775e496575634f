// COCO annotations: alone, as a second split, evaluated, and with their images as a data set.
#include "tests/fuzz/batches.h"
#include "tests/fuzz/target.h"

enum { MOST_DETECTIONS = 16 };

// Each of the first boxes is detected where it is.
static void evaluate(const sb_coco *coco) {
    sb_detection detections[MOST_DETECTIONS];
    int count = 0;
    for (int64_t i = 0; i < coco->image_count; i++) {
        const sb_coco_image *image = &coco->images[i];
        for (const sb_coco_box *box = image->boxes; box < image->boxes + image->box_count; box++) {
            REQUIRE(box->label >= 0 && box->label < coco->class_count);
            if (count < MOST_DETECTIONS)
                detections[count++] = (sb_detection){i,
                                                     box->label,
                                                     0.5F,
                                                     (float)box->x,
                                                     (float)box->y,
                                                     (float)(box->x + box->width),
                                                     (float)(box->y + box->height)};
        }
    }
    sb_coco_precision precision;
    MUST(sb_coco_evaluate(coco, detections, count, &precision));
    REQUIRE(precision.ap == -1 || (precision.ap >= 0 && precision.ap <= 1));
    MUST(sb_coco_write_results("results.json", coco, detections, count));
}

static void run(fuzz_input input) {
    unpack_folder(input, "train.json");
    sb_arena arena = {0};
    sb_coco training, test;
    sb_digest digest;
    if (ACCEPTS(sb_coco_read(&arena, FOLDER "/train.json", NULL, &training, &digest))) {
        evaluate(&training);
        if (ACCEPTS(sb_coco_read(&arena, FOLDER "/test.json", &training, &test, &digest)))
            evaluate(&test);
        load_data("data={format: coco, path: " FOLDER ", size: 8, max_size: 16, augment: [flip]}");
    }
    sb_arena_release(&arena);
}

const fuzz_target fuzz_coco = {"coco", run};
