// Average precision in cases worked by hand, and the results file. tests/cli/test_coco.py has the reader and
// pycocotools.
#include <math.h>

#include "base/files.h"
#include "engine/coco/coco.h"
#include "tests/c/support.h"

static const sb_coco_class classes[] = {{3, "ant"}, {8, "bee"}, {0, "wasp", .unlisted = true}};
static const sb_coco_box first_boxes[] = {{0, 0, 10, 10, 100, 0}, {50, 50, 40, 40, 1600, 0, .crowd = true}};
static const sb_coco_box second_boxes[] = {{0, 0, 10, 10, 100, 0}, {20, 20, 10, 10, 100, 1}};
static const sb_coco_image images[] = {{11, .boxes = first_boxes, .box_count = 2},
                                       {0, "b\"", .boxes = second_boxes, .box_count = 2}};
static const sb_coco truth = {images, classes, 2, 3};

static void expect(const sb_coco *coco, const sb_detection *detections, int count, sb_coco_precision expected) {
    sb_coco_precision got;
    OK(sb_coco_evaluate(coco, detections, count, &got));
    CHECK(fabs(got.ap - expected.ap) + fabs(got.ap50 - expected.ap50) + fabs(got.ap75 - expected.ap75) < 1e-12,
          "AP is %.6f, AP50 %.6f and AP75 %.6f", got.ap, got.ap50, got.ap75);
}

TEST(hits_repeats_and_crowds_give_the_worked_precision) {
    const sb_detection detections[] = {
        {1, 0, 0.5F, 0, 0, 10, 6.25F}, // a hit at the overlaps 0.5, 0.55 and 0.6
        {0, 0, 0.9F, 0, 0, 10, 10},    // a hit at all ten
        {0, 0, 0.8F, 55, 55, 60, 60},  // in the crowd, so ignored
        {0, 0, 0.8F, 65, 65, 70, 70},  // and so is any number of them
        {0, 0, 0.7F, 0, 0, 10, 10},    // a repeat, so a false alarm
        {0, 2, 1.0F, 0, 0, 10, 10},    // of a class with no boxes, which has no say
    };
    // Ants have precision 1 at 51 levels of recall, and 2/3 or 0 at the other 50. No bee is found.
    double loose = (51 + 50 * 2.0 / 3) / 101 / 2, tight = 51.0 / 101 / 2;
    expect(&truth, detections, SB_COUNT(detections), (sb_coco_precision){0.3 * loose + 0.7 * tight, loose, tight});
    expect(&truth, NULL, 0, (sb_coco_precision){0, 0, 0});
    expect(&(sb_coco){images, classes, 0, 3}, NULL, 0, (sb_coco_precision){-1, -1, -1});
}

TEST(ties_go_to_the_earlier_image_and_only_a_hundred_count) {
    const sb_detection hit = {1, 1, 0.5F, 20, 20, 30, 30}, miss = {0, 1, 0.5F, 20, 20, 30, 30};
    expect(&truth, (sb_detection[]){hit, miss}, 2, (sb_coco_precision){0.25, 0.25, 0.25});

    sb_detection many[101];
    for (int i = 0; i < 100; i++)
        many[i] = (sb_detection){1, 1, 0.5F, 0, 0, 1, 1};
    many[100] = hit;
    expect(&truth, many + 1, 100, (sb_coco_precision){0.005, 0.005, 0.005});
    expect(&truth, many, 101, (sb_coco_precision){0, 0, 0});
}

TEST(results_have_the_files_own_ids_and_never_replace_good_ones_by_bad) {
    const char *path = scratch_path("results.json");
    sb_detection detections[] = {{0, 2, 1, 0, 0, 1, 1}, {0, 1, 0.5F, 1, 2, 4, 8.5F}, {1, 0, 0.25F, 0, 0, 1, 1}};
    OK(sb_coco_write_results(path, &truth, detections, 3));
    detections[1].x1 = NAN;
    FAILS_WITH(sb_coco_write_results(path, &truth, detections, 3), "NaN");
    FAILS_WITH(sb_coco_evaluate(&truth, detections, 3, &(sb_coco_precision){0}), "NaN");
    FAILS_WITH(sb_coco_write_results(path, &truth, &(sb_detection){2}, 1), "of image 2");
    sb_text content = {0};
    OK(sb_read_file(path, 1000, &content));
    assert_string_equal(
        content.bytes,
        "[\n{\"image_id\": 11, \"category_id\": 8, \"bbox\": [1.0, 2.0, 3.0, 6.5], \"score\": 0.5},\n"
        "{\"image_id\": \"b\\\"\", \"category_id\": 3, \"bbox\": [0.0, 0.0, 1.0, 1.0], \"score\": 0.25}\n]\n");
    sb_text_release(&content);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hits_repeats_and_crowds_give_the_worked_precision),
        cmocka_unit_test(ties_go_to_the_earlier_image_and_only_a_hundred_count),
        cmocka_unit_test(results_have_the_files_own_ids_and_never_replace_good_ones_by_bad),
    };
    return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
