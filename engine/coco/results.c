#include <math.h>

#include "base/drafts.h"
#include "base/json.h"
#include "engine/coco/detections.h"

sb_status sb_check_detections(const sb_coco *truth, const sb_detection *detections, int64_t count) {
    for (long long i = 0; i < count; i++) {
        const sb_detection *it = &detections[i];
        if (it->image < 0 || it->image >= truth->image_count || it->label < 0 || it->label >= truth->class_count)
            return SB_FAIL(SB_INVALID, "detection %lld is of image %lld and class %d, and there are %lld and %lld", i,
                           (long long)it->image, it->label, (long long)truth->image_count,
                           (long long)truth->class_count);
        if (!isfinite(it->score) || !isfinite(it->x0) || !isfinite(it->y0) || !isfinite(it->x1) || !isfinite(it->y1))
            return SB_FAIL(SB_NOT_FINITE, "a detection in image %lld holds a NaN or an infinity", (long long)it->image);
    }
    return SB_OK;
}

static json_t *describe(const sb_coco *truth, const sb_detection *detection) {
    const sb_coco_image *image = &truth->images[detection->image];
    sb_coco_box box = sb_detection_box(detection);
    return json_pack("{s:o, s:I, s:[ffff], s:f}", "image_id",
                     image->text_id ? json_string(image->text_id) : json_integer(image->id), "category_id",
                     (json_int_t)truth->classes[detection->label].id, "bbox", box.x, box.y, box.width, box.height,
                     "score", (double)detection->score);
}

static sb_status write_lines(FILE *stream, const sb_coco *truth, const sb_detection *detections, int64_t count) {
    sb_text line = {0};
    sb_status status = SB_OK;
    const char *separator = "";
    fputs("[", stream);
    for (int64_t i = 0; i < count && status == SB_OK; i++) {
        if (truth->classes[detections[i].label].unlisted)
            continue;
        sb_text_clear(&line);
        status = sb_json_write(describe(truth, &detections[i]), JSON_ENSURE_ASCII, &line);
        fprintf(stream, "%s\n%s", separator, sb_text_string(&line));
        separator = ",";
    }
    fputs("\n]\n", stream);
    sb_text_release(&line);
    return status;
}

sb_status sb_coco_write_results(const char *path, const sb_coco *truth, const sb_detection *detections, int64_t count) {
    SB_TRY(sb_check_detections(truth, detections, count));
    sb_draft draft;
    SB_TRY(sb_draft_open(&draft, path));
    sb_status status = write_lines(draft.stream, truth, detections, count);
    if (status == SB_OK)
        return sb_draft_publish(&draft);
    sb_draft_discard(&draft);
    return status;
}
