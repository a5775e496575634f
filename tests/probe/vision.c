// Lets the tests in Python hold engine/images/ and engine/coco/ against Pillow and pycocotools.
//
//   vision_probe decode FILE CHANNELS [TOP LEFT ROWS COLUMNS NEW_ROWS NEW_COLUMNS]   "ROWS COLUMNS\n" and the pixels
//   vision_probe read FILE [TRAINING_FILE]                                           the ground truth, as JSON
//   vision_probe evaluate FILE DETECTIONS RESULTS                                    AP, AP50 and AP75
//
// DETECTIONS is an array of sb_detection.
#include <stdlib.h>

#include "base/files.h"
#include "base/json.h"
#include "engine/coco/coco.h"
#include "engine/images/image.h"

static sb_arena arena;
static sb_text input, output;
static sb_image decoded;

static int64_t number(const char *word) {
    return strtoll(word, NULL, 10);
}

static sb_status decode(int count, char **words) {
    int64_t rows, columns;
    SB_TRY(sb_read_file(words[0], INT32_MAX, &input));
    SB_TRY(sb_image_decode(input.bytes, input.length, number(words[1]), &decoded));
    SB_TRY(sb_image_measure(input.bytes, input.length, &rows, &columns));
    if (rows != decoded.rows || columns != decoded.columns)
        return SB_FAIL(SB_SYSTEM, "the header gives another size");
    sb_image image = decoded;
    if (count == 8) {
        image = (sb_image){NULL, number(words[6]), number(words[7]), image.channels};
        image.pixels = sb_arena_allocate(&arena, image.rows * image.columns, (size_t)image.channels);
        SB_TRY(sb_arena_status(&arena));
        sb_rectangle part = {number(words[2]), number(words[3]), number(words[4]), number(words[5])};
        SB_TRY(sb_image_resize(&decoded, part, &image));
    }
    sb_text_format(&output, "%lld %lld\n", (long long)image.rows, (long long)image.columns);
    sb_text_append(&output, image.pixels, (size_t)(image.rows * image.columns * image.channels));
    return SB_OK;
}

static json_t *image_json(const sb_coco_image *image) {
    json_t *boxes = json_array();
    for (const sb_coco_box *box = image->boxes; box < image->boxes + image->box_count; box++)
        boxes = sb_json_append(boxes, json_pack("[i[ffff]fb]", box->label, box->x, box->y, box->width, box->height,
                                                box->area, box->crowd));
    return json_pack("[osIIo]", image->text_id ? json_string(image->text_id) : json_integer(image->id),
                     image->file_name, (json_int_t)image->rows, (json_int_t)image->columns, boxes);
}

static sb_status read_truth(int count, char **words) {
    sb_coco coco, training;
    sb_digest digest;
    if (count == 2)
        SB_TRY(sb_coco_read(&arena, words[1], NULL, &training, &digest));
    SB_TRY(sb_coco_read(&arena, words[0], count == 2 ? &training : NULL, &coco, &digest));
    json_t *classes = json_array(), *images = json_array();
    for (const sb_coco_class *next = coco.classes; next < coco.classes + coco.class_count; next++)
        classes = sb_json_append(classes,
                                 json_pack("[os]", next->unlisted ? json_null() : json_integer(next->id), next->name));
    for (int64_t i = 0; i < coco.image_count; i++)
        images = sb_json_append(images, image_json(&coco.images[i]));
    return sb_json_write(json_pack("{s:o, s:o}", "classes", classes, "images", images), 0, &output);
}

static sb_status evaluate(char **words) {
    sb_coco coco;
    sb_digest digest;
    sb_coco_precision precision;
    SB_TRY(sb_coco_read(&arena, words[0], NULL, &coco, &digest));
    SB_TRY(sb_read_file(words[1], INT32_MAX, &input));
    const sb_detection *detections = (const void *)input.bytes;
    int64_t count = input.length / (int64_t)sizeof *detections;
    SB_TRY(sb_coco_evaluate(&coco, detections, count, &precision));
    sb_text_format(&output, "%.17g %.17g %.17g\n", precision.ap, precision.ap50, precision.ap75);
    return sb_coco_write_results(words[2], &coco, detections, count);
}

int main(int count, char **words) {
    sb_status status = count >= 4 && sb_equal(words[1], "decode")     ? decode(count - 2, words + 2)
                       : count >= 3 && sb_equal(words[1], "read")     ? read_truth(count - 2, words + 2)
                       : count == 5 && sb_equal(words[1], "evaluate") ? evaluate(words + 2)
                                                                      : SB_FAIL(SB_SYSTEM, "see " __FILE__);
    if (status == SB_OK)
        fwrite(sb_text_string(&output), 1, (size_t)output.length, stdout);
    else
        fprintf(stderr, "%s\n", sb_last_error());
    return status == SB_OK ? 0 : status == SB_INVALID ? 2 : 3;
}
