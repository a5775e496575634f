// COCO annotations with their images, checked against each other.
#include "engine/data/formats.h"
#include "engine/data/layout.h"
#include "engine/data/view.h"

static bool has_size(const sb_coco_image *image, int64_t rows, int64_t columns) {
    return (image->rows == 0 || image->rows == rows) && (image->columns == 0 || image->columns == columns);
}

// Boxes that were drawn on an image of another size would train in silence, and teach nothing.
static sb_status settle_sizes(sb_arena *arena, const char *json, sb_source *source) {
    sb_coco_image *images = sb_arena_allocate(arena, source->count, sizeof *images);
    if (!images)
        return SB_NO_MEMORY;
    int64_t first = -1;
    sb_tally others = {0};
    for (int64_t i = 0; i < source->count; i++) {
        images[i] = source->truth.images[i];
        if (has_size(&images[i], source->extents[i].rows, source->extents[i].columns)) {
            images[i].rows = source->extents[i].rows;
            images[i].columns = source->extents[i].columns;
        } else if (first < 0) {
            first = i;
        } else {
            sb_tally_add(&others, source->files[i].name);
        }
    }
    source->truth.images = images;
    if (first < 0)
        return SB_OK;
    sb_extent real = source->extents[first];
    return SB_FAIL(SB_INVALID, "%s is %lld x %lld pixels, but %s says %lld x %lld; %s%s%s", source->files[first].path,
                   (long long)real.columns, (long long)real.rows, json, (long long)images[first].columns,
                   (long long)images[first].rows,
                   has_size(&images[first], real.columns, real.rows)
                       ? "images are turned upright by their EXIF orientation, and its boxes seem to have been drawn "
                         "the other way. Remove that tag from the file, or turn the boxes"
                       : "its boxes may have been drawn on another copy",
                   others.count > 0 ? ". Sizes also differ for " : "", sb_tally_names(arena, &others));
}

static sb_status check_boxes(sb_dataset *dataset, sb_data_split split, const char *json) {
    const sb_source *source = &dataset->stored[split];
    int64_t targets = 0, left_out = 0;
    sb_tally images = {0};
    for (int64_t i = 0; i < source->count; i++) {
        const sb_coco_image *image = &source->truth.images[i];
        int64_t before = left_out;
        for (int64_t j = 0; j < image->box_count; j++) {
            bool is_target = sb_is_target(image, &image->boxes[j]);
            targets += is_target;
            left_out += !is_target && !image->boxes[j].crowd;
        }
        if (left_out > before)
            sb_tally_add(&images, source->files[i].name);
    }
    if (targets == 0 && split == SB_TRAIN_SPLIT)
        return SB_FAIL(SB_INVALID, "%s has no boxes to train on", json);
    if (targets == 0)
        SB_WARN_OF_DATA(dataset, "%s has no boxes, so its AP means nothing", json);
    if (left_out > 0 && split == SB_TRAIN_SPLIT)
        SB_WARN_OF_DATA(dataset, "left out of training %lld box%s with no area inside the image, in %s",
                        (long long)left_out, left_out == 1 ? "" : "es", sb_tally_names(&dataset->arena, &images));
    return SB_OK;
}

// Converters get the form of a box wrong, and what comes of that trains without a sign.
static void warn_of_other_box_forms(sb_dataset *dataset, const sb_coco *truth, const char *json) {
    int64_t boxes = 0, specks = 0, too_large = 0;
    for (const sb_coco_image *image = truth->images; image < truth->images + truth->image_count; image++) {
        for (const sb_coco_box *box = image->boxes; box < image->boxes + image->box_count; box++, boxes++) {
            specks += box->x <= 1 && box->y <= 1 && box->width <= 1 && box->height <= 1;
            too_large +=
                box->x + box->width > 1.1 * (double)image->columns || box->y + box->height > 1.1 * (double)image->rows;
        }
    }
    if (boxes > 0 && specks == boxes)
        SB_WARN_OF_DATA(dataset, "no number in the boxes of %s is over 1; they are read as pixels, not as shares",
                        json);
    else if (too_large > boxes / 5)
        SB_WARN_OF_DATA(dataset,
                        "%lld of the %lld boxes in %s reach far beyond their image; they are read as [left, top, "
                        "width, height], not as corners or from a centre",
                        (long long)too_large, (long long)boxes, json);
}

static sb_status read_annotations(sb_dataset *dataset, sb_data_split split, const char *json) {
    sb_source *source = &dataset->stored[split];
    const sb_coco *training = split == SB_TRAIN_SPLIT ? NULL : &dataset->stored[SB_TRAIN_SPLIT].truth;
    sb_digest digest;
    SB_TRY(sb_coco_read(&dataset->arena, json, training, &source->truth, &digest));
    source->count = source->truth.image_count;
    source->records[SB_LABELS].path = json;
    source->records[SB_LABELS].file_sha256 = sb_arena_copy(&dataset->arena, sb_digest_hex(&digest).text);
    return sb_find_coco_images(dataset, split);
}

static sb_status name_classes(sb_dataset *dataset) {
    const sb_coco *training = &dataset->stored[SB_TRAIN_SPLIT].truth;
    dataset->classes = training->class_count;
    dataset->class_names = sb_arena_allocate(&dataset->arena, dataset->classes, sizeof(char *));
    if (!dataset->class_names)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < dataset->classes; i++)
        dataset->class_names[i] = training->classes[i].name;
    return SB_OK;
}

// All that is quick to check comes before the images are read.
sb_status sb_load_coco(const sb_data_config *config, sb_dataset *dataset) {
    const char *paths[SB_SPLIT_COUNT];
    SB_TRY(sb_check_data_path(config, "the folder that holds the annotations and images"));
    SB_TRY(sb_find_coco_annotations(dataset, paths));
    for (sb_data_split split = 0; split < SB_SPLIT_COUNT; split++)
        if (paths[split])
            SB_TRY(read_annotations(dataset, split, paths[split]));
    for (sb_data_split split = 0; split < SB_SPLIT_COUNT; split++) {
        if (!paths[split])
            continue;
        SB_TRY(sb_scan_files(dataset, &dataset->stored[split]));
        SB_TRY(settle_sizes(&dataset->arena, paths[split], &dataset->stored[split]));
        SB_TRY(check_boxes(dataset, split, paths[split]));
        warn_of_other_box_forms(dataset, &dataset->stored[split].truth, paths[split]);
        SB_TRY(sb_describe_files(dataset, &dataset->stored[split]));
    }
    return name_classes(dataset);
}
