#include "engine/data/view.h"

#include <math.h>

#include "base/integers.h"
#include "engine/math/host.h"

// A random resized crop takes two words for each attempt, and then two draws of two words for its place.
enum { CROP_ATTEMPTS = 10, CROP_WORDS = 2 * CROP_ATTEMPTS + 4 };

// Halves go to the even neighbour, as in Python. For x >= 0.
static int64_t round_to_even(double x) {
    int64_t below = (int64_t)x;
    double rest = x - (double)below;
    return below + (rest > 0.5 || (rest == 0.5 && below % 2 == 1));
}

static int64_t draw_below(sb_view_draws draws, sb_augment_kind kind, uint64_t index, int64_t bound) {
    return sb_stream_below(draws.streams[kind], draws.step, index, (uint32_t)bound);
}

static double draw_unit(sb_view_draws draws, sb_augment_kind kind, uint64_t index) {
    return sb_unit_from_word(sb_stream_word(draws.streams[kind], draws.step, index));
}

sb_extent sb_fit_extent(sb_extent stored, int64_t shorter, int64_t longest) {
    int64_t longer = shorter * sb_max(stored.rows, stored.columns) / sb_min(stored.rows, stored.columns);
    if (longer > longest) {
        shorter = sb_max(longest * shorter / longer, 1);
        longer = longest;
    }
    return stored.rows < stored.columns ? (sb_extent){shorter, longer} : (sb_extent){longer, shorter};
}

static sb_rectangle draw_part(const sb_augment *crop, sb_extent stored, sb_view_draws draws) {
    const double *scale = crop->scale.value, *ratio = crop->ratio.value;
    double rows = (double)stored.rows, columns = (double)stored.columns;
    double least_log = sb_log64(ratio[0]), most_log = sb_log64(ratio[1]);
    uint64_t first = draws.place * CROP_WORDS, last_draw = (first + CROP_WORDS) / 2 - 1;
    for (uint64_t word = first; word < first + 2 * CROP_ATTEMPTS; word += 2) {
        double area = rows * columns * (scale[0] + (scale[1] - scale[0]) * draw_unit(draws, crop->kind, word));
        double aspect = sb_exp64(least_log + (most_log - least_log) * draw_unit(draws, crop->kind, word + 1));
        int64_t height = round_to_even(sqrt(area / aspect)), width = round_to_even(sqrt(area * aspect));
        if (height > 0 && height <= stored.rows && width > 0 && width <= stored.columns)
            return (sb_rectangle){draw_below(draws, crop->kind, last_draw - 1, stored.rows - height + 1),
                                  draw_below(draws, crop->kind, last_draw, stored.columns - width + 1), height, width};
    }
    // The largest central part whose ratio is allowed.
    int64_t height = columns / rows < ratio[0] ? sb_max(round_to_even(columns / ratio[0]), 1) : stored.rows;
    int64_t width = columns / rows > ratio[1] ? sb_max(round_to_even(rows * ratio[1]), 1) : stored.columns;
    return (sb_rectangle){(stored.rows - height) / 2, (stored.columns - width) / 2, height, width};
}

static sb_view resized_to(sb_extent stored, sb_extent resized) {
    return (sb_view){{0, 0, stored.rows, stored.columns}, resized, resized, .direction = 1};
}

static sb_view resized_whole(const sb_data_config *config, sb_extent stored) {
    const sb_integers *resize = &config->resize;
    if (config->task == SB_DETECTION)
        return resized_to(stored, sb_fit_extent(stored, config->size[0], config->max_size));
    if (resize->count == 2)
        return resized_to(stored, (sb_extent){resize->value[0], resize->value[1]});
    return resized_to(stored, resize->count == 1 ? sb_fit_extent(stored, resize->value[0], INT64_MAX) : stored);
}

static sb_extent sample_extent(const sb_dataset *dataset) {
    return (sb_extent){dataset->sample.size[0], dataset->sample.size[1]};
}

static void crop_at(sb_view *view, int64_t top, int64_t left, sb_extent extent) {
    view->down += top;
    view->across += view->direction * left;
    view->extent = extent;
}

static void crop_centre(sb_view *view, sb_extent extent) {
    crop_at(view, round_to_even((double)(view->extent.rows - extent.rows) / 2),
            round_to_even((double)(view->extent.columns - extent.columns) / 2), extent);
}

static void crop_anywhere(sb_view *view, sb_extent extent, int64_t padding, sb_view_draws draws) {
    int64_t tops = view->extent.rows + 2 * padding - extent.rows + 1;
    int64_t lefts = view->extent.columns + 2 * padding - extent.columns + 1;
    crop_at(view, draw_below(draws, SB_AUGMENT_CROP, 2 * draws.place, tops) - padding,
            draw_below(draws, SB_AUGMENT_CROP, 2 * draws.place + 1, lefts) - padding, extent);
}

static void flip(sb_view *view) {
    view->across += view->direction * (view->extent.columns - 1);
    view->direction = -view->direction;
}

sb_view sb_test_view(const sb_data_config *config, const sb_dataset *dataset, sb_extent stored) {
    sb_view view = resized_whole(config, stored);
    if (config->task == SB_CLASSIFICATION)
        crop_centre(&view, sample_extent(dataset));
    return view;
}

// Resizing comes first wherever it stands in the list, so that an image is resized once.
static sb_view first_view(const sb_data_config *config, const sb_dataset *dataset, sb_extent stored,
                          sb_view_draws draws) {
    const sb_augment *resize = sb_find_augment(config, SB_AUGMENT_RESIZE);
    const sb_augment *resized_crop = sb_find_augment(config, SB_AUGMENT_RESIZED_CROP);
    if (resize) {
        int64_t shorter = resize->sizes.value[draw_below(draws, resize->kind, draws.place, resize->sizes.count)];
        return resized_to(stored, sb_fit_extent(stored, shorter, config->max_size));
    }
    if (resized_crop) {
        sb_view view = resized_to(stored, sample_extent(dataset));
        view.part = draw_part(resized_crop, stored, draws);
        return view;
    }
    return sb_find_augment(config, SB_AUGMENT_CROP) ? resized_whole(config, stored)
                                                    : sb_test_view(config, dataset, stored);
}

sb_view sb_training_view(const sb_data_config *config, const sb_dataset *dataset, sb_extent stored,
                         sb_view_draws draws) {
    sb_view view = first_view(config, dataset, stored, draws);
    for (const sb_augment *augment = config->augment; augment < config->augment + config->augment_count; augment++) {
        if (augment->kind == SB_AUGMENT_CROP)
            crop_anywhere(&view, sample_extent(dataset), augment->padding, draws);
        else if (augment->kind == SB_AUGMENT_FLIP && draw_unit(draws, augment->kind, draws.place) < augment->p)
            flip(&view);
    }
    return view;
}

typedef struct {
    double low, high;
} span;

static span clip(double start, double length, int64_t side) {
    return (span){start > 0 ? start : 0, start + length < (double)side ? start + length : (double)side};
}

static span rescale(span original, int64_t from, int64_t to) {
    return (span){original.low * (double)to / (double)from, original.high * (double)to / (double)from};
}

bool sb_is_target(const sb_coco_image *image, const sb_coco_box *box) {
    span x = clip(box->x, box->width, image->columns), y = clip(box->y, box->height, image->rows);
    return !box->crowd && x.low < x.high && y.low < y.high;
}

bool sb_view_box(const sb_view *view, const sb_coco_image *image, const sb_coco_box *box,
                 float corners[SB_BOX_FLOATS]) {
    span x = rescale(clip(box->x, box->width, image->columns), image->columns, view->extent.columns);
    span y = rescale(clip(box->y, box->height, image->rows), image->rows, view->extent.rows);
    if (view->direction < 0)
        x = (span){(double)view->extent.columns - x.high, (double)view->extent.columns - x.low};
    corners[0] = (float)x.low;
    corners[1] = (float)y.low;
    corners[2] = (float)x.high;
    corners[3] = (float)y.high;
    corners[4] = (float)box->label;
    return corners[0] < corners[2] && corners[1] < corners[3];
}
