// A data set that needs no files: figures of random size, place and brightness, on noise. It is all integer arithmetic,
// and does not depend on the run's seed, as a data set on disk would not. Every figure keeps its kind when flipped left
// to right.
#include <stdlib.h>

#include "base/integers.h"
#include "engine/data/formats.h"

enum { DISC, RING, SQUARE, FRAME, DIAMOND, PLUS, CROSS, TRIANGLE, ROWS, COLUMNS, KINDS };
static const char *const kind_names[KINDS] = {"disc", "ring",  "square",   "frame", "diamond",
                                              "plus", "cross", "triangle", "rows",  "columns"};
static const int detected_kinds[] = {DISC, FRAME, PLUS};

enum { NOISE = 96, DIMMEST = 64, MOST_FIGURES = 3 };
enum { MOST_HELD_BYTES = 64 << 20 }; // larger splits are drawn as batches need them

typedef struct {
    int kind, label;
    int64_t row, column;  // of its centre
    int64_t down, across; // from there to its edges
    uint32_t brightness[SB_MAX_REALS];
} figure;

typedef struct {
    sb_extent extent;
    int count;
    figure figures[MOST_FIGURES];
} scene;

// x and y are from the figure's centre, and r is its radius.
static bool covers(int kind, int64_t x, int64_t y, int64_t r) {
    int64_t across = llabs(x), down = llabs(y), squared = x * x + y * y;
    switch (kind) {
    case DISC: return squared <= r * r;
    case RING: return squared <= r * r && 3 * squared >= r * r;
    case SQUARE: return true;
    case FRAME: return 3 * sb_max(across, down) >= 2 * r;
    case DIAMOND: return across + down <= r;
    case PLUS: return 4 * sb_min(across, down) <= r;
    case CROSS: return 4 * llabs(across - down) <= r;
    case TRIANGLE: return 2 * across <= y + r;
    case ROWS: return 2 * down >= r;
    default: return 2 * across >= r;
    }
}

typedef struct {
    sb_stream stream;
    uint64_t time, index;
} dice;

static int64_t roll(dice *self, int64_t least, int64_t most) {
    return least + sb_stream_below(self->stream, self->time, self->index++, (uint32_t)(most - least + 1));
}

static void place_and_light(dice *self, sb_extent extent, figure *shape) {
    shape->row = roll(self, shape->down, extent.rows - shape->down - 1);
    shape->column = roll(self, shape->across, extent.columns - shape->across - 1);
    for (int channel = 0; channel < SB_MAX_REALS; channel++)
        shape->brightness[channel] = (uint32_t)roll(self, DIMMEST, 255 - NOISE);
}

static scene draw_one_figure(dice self, int64_t size) {
    scene result = {{size, size}, 1};
    figure *shape = result.figures;
    shape->kind = shape->label = (int)roll(&self, 0, KINDS - 1);
    shape->down = shape->across = roll(&self, size / 4, size / 4 + size / 8);
    place_and_light(&self, result.extent, shape);
    return result;
}

static bool holds_centre_of(const figure *a, const figure *b) {
    return llabs(a->row - b->row) <= a->down && llabs(a->column - b->column) <= a->across;
}

// One image in eight is empty. A figure that would hide much of another is left out.
static scene draw_some_figures(dice self, int64_t size) {
    int64_t shorter = roll(&self, size * 3 / 4, size * 5 / 4), longer = roll(&self, shorter, shorter * 3 / 2);
    scene result = {roll(&self, 0, 1) ? (sb_extent){shorter, longer} : (sb_extent){longer, shorter}};
    for (int64_t left = roll(&self, 0, 7) == 0 ? 0 : MOST_FIGURES; left > 0; left--) {
        figure shape = {.label = (int)roll(&self, 0, SB_COUNT(detected_kinds) - 1)};
        shape.kind = detected_kinds[shape.label];
        shape.down = roll(&self, sb_divide_up(shorter, 6), shorter * 3 / 10);
        shape.across = roll(&self, sb_divide_up(shorter, 6), shorter * 3 / 10);
        place_and_light(&self, result.extent, &shape);
        bool fits = true;
        for (const figure *other = result.figures; other < result.figures + result.count; other++)
            fits &= !holds_centre_of(&shape, other) && !holds_centre_of(other, &shape);
        if (fits)
            result.figures[result.count++] = shape;
    }
    return result;
}

// The noise takes a sample's words from block 8, so the many draws of a scene with several figures have another time.
enum { FIRST_NOISE_BLOCK = 8 };

static scene draw_scene(const sb_source *source, int32_t sample) {
    const sb_data_config *config = source->config;
    return config->task == SB_DETECTION
               ? draw_some_figures((dice){source->stream, (uint64_t)sample + (1ULL << 32)}, config->size[0])
               : draw_one_figure((dice){source->stream, (uint64_t)sample}, config->size[0]);
}

static void add_figure(const figure *shape, const sb_image *image) {
    for (int64_t y = -shape->down; y <= shape->down; y++) {
        uint8_t *line = image->pixels + (shape->row + y) * image->columns * image->channels;
        for (int64_t x = -shape->across; x <= shape->across; x++) {
            if (!covers(shape->kind, x * shape->down, y * shape->across, shape->down * shape->across))
                continue;
            uint8_t *pixel = line + (shape->column + x) * image->channels;
            for (int64_t channel = 0; channel < image->channels; channel++)
                pixel[channel] = (uint8_t)sb_min(pixel[channel] + shape->brightness[channel], 255);
        }
    }
}

static void render(const sb_source *source, int32_t sample, const sb_image *image) {
    sb_philox_block noise = {{0}};
    for (int64_t i = 0; i < image->rows * image->columns * image->channels; i++) { // a byte of noise each
        if (i % 16 == 0)
            noise = sb_stream_block(source->stream, (uint64_t)sample, FIRST_NOISE_BLOCK + (uint64_t)i / 16);
        image->pixels[i] = (uint8_t)((noise.word[i / 4 % 4] >> (i % 4 * 8) & 255) * NOISE / 256);
    }
    scene content = draw_scene(source, sample);
    for (int i = 0; i < content.count; i++)
        add_figure(&content.figures[i], image);
}

static sb_status read_image(const sb_source *source, int32_t sample, sb_image *image) {
    sb_extent extent = sb_stored_extent(source, sample);
    int64_t channels = source->config->channels;
    *image =
        (sb_image){sb_allocate(extent.rows * extent.columns, (size_t)channels), extent.rows, extent.columns, channels};
    if (!image->pixels)
        return SB_NO_MEMORY;
    render(source, sample, image);
    return SB_OK;
}

static sb_status make_classification_source(sb_dataset *dataset, sb_source *source) {
    int64_t size = source->config->size[0], channels = source->config->channels, bytes = size * size * channels;
    dataset->sample = SB_SHAPE(size, size, channels);
    source->common_extent = (sb_extent){size, size};
    source->labels = sb_arena_allocate(&dataset->arena, source->count, sizeof(int32_t));
    if (!source->labels)
        return SB_NO_MEMORY;
    for (int32_t i = 0; i < source->count; i++) {
        source->labels[i] = draw_scene(source, i).figures[0].label;
        dataset->classes = sb_max(dataset->classes, source->labels[i] + 1);
    }
    if (source->count * bytes > MOST_HELD_BYTES)
        return SB_OK;
    source->pixels = sb_allocate(source->count, (size_t)bytes);
    if (!source->pixels)
        return SB_NO_MEMORY;
    for (int32_t i = 0; i < source->count; i++)
        render(source, i, &(sb_image){source->pixels + i * bytes, size, size, channels});
    return SB_OK;
}

static sb_coco_box box_of(const figure *shape) {
    double width = (double)(2 * shape->across + 1), height = (double)(2 * shape->down + 1);
    return (sb_coco_box){(double)(shape->column - shape->across),
                         (double)(shape->row - shape->down),
                         width,
                         height,
                         width * height,
                         shape->label};
}

static sb_status make_detection_source(sb_dataset *dataset, sb_source *source) {
    sb_arena *arena = &dataset->arena;
    dataset->classes = SB_COUNT(detected_kinds);
    sb_coco_class *classes = sb_arena_allocate(arena, dataset->classes, sizeof *classes);
    sb_coco_image *images = sb_arena_allocate(arena, source->count, sizeof *images);
    sb_coco_box *boxes = sb_arena_allocate(arena, source->count * MOST_FIGURES, sizeof *boxes);
    source->extents = sb_arena_allocate(arena, source->count, sizeof(sb_extent));
    if (!classes || !images || !boxes || !source->extents)
        return SB_NO_MEMORY;
    for (int i = 0; i < dataset->classes; i++)
        classes[i] = (sb_coco_class){i + 1, dataset->class_names[i]};
    for (int32_t i = 0; i < source->count; i++) {
        scene content = draw_scene(source, i);
        source->extents[i] = content.extent;
        images[i] = (sb_coco_image){i + 1, NULL, "", content.extent.rows, content.extent.columns, boxes, content.count};
        for (int j = 0; j < content.count; j++)
            *boxes++ = box_of(&content.figures[j]);
    }
    source->truth = (sb_coco){images, classes, source->count, dataset->classes};
    return SB_OK;
}

// The images' digest is of what they are drawn from, so that it takes no drawing.
static sb_status describe(sb_dataset *dataset, sb_source *source) {
    const sb_data_config *config = source->config;
    const uint64_t recipe[] = {source->stream.key, config->task, (uint64_t)source->count, (uint64_t)config->size[0],
                               (uint64_t)config->channels};
    sb_sha256 sha = sb_sha256_start();
    uint64_t hash = 0;
    for (int i = 0; i < SB_COUNT(recipe); i++) {
        sb_sha256_add_integer(&sha, recipe[i]);
        hash = sb_hash_append(hash, recipe[i]);
    }
    sb_keep_unordered_digest(dataset, source, hash);
    SB_TRY(sb_dataset_keep_digest(dataset, &sha, &source->records[SB_IMAGES].sha256));
    return sb_describe_labels(dataset, source);
}

sb_status sb_load_shapes(const sb_data_config *config, sb_dataset *dataset) {
    bool detects = config->task == SB_DETECTION;
    dataset->class_names = sb_arena_allocate(&dataset->arena, KINDS, sizeof(char *));
    if (!dataset->class_names)
        return SB_NO_MEMORY;
    for (int i = 0; i < (detects ? SB_COUNT(detected_kinds) : KINDS); i++)
        dataset->class_names[i] = kind_names[detects ? detected_kinds[i] : i];
    for (sb_data_split split = SB_TRAIN_SPLIT; split <= SB_TEST_SPLIT; split++) {
        sb_source *source = &dataset->stored[split];
        source->count = split == SB_TRAIN_SPLIT ? config->samples : config->test_samples;
        source->read = read_image;
        source->stream = sb_stream_open(0, split == SB_TRAIN_SPLIT ? "shapes/train" : "shapes/test");
        SB_TRY(detects ? make_detection_source(dataset, source) : make_classification_source(dataset, source));
        SB_TRY(describe(dataset, source));
    }
    return SB_OK;
}
