// COCO annotations with their images, in the layouts that COCO itself and labelling tools have.
#include <ctype.h>
#include <strings.h>

#include "base/files.h"
#include "base/integers.h"
#include "engine/data/formats.h"
#include "engine/data/layout.h"
#include "engine/data/view.h"

// COCO and CVAT start the names of annotations for detection so, and have other kinds beside them.
static const char instances[] = "instances_";

typedef struct {
    const sb_data_config *config;
    sb_dataset *dataset;
    sb_arena scratch;
    sb_entries json; // the keys are paths under data.path
} search;

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// In data.path, and one folder down.
static sb_status list_json(search *self, const char *under) {
    sb_listing listing;
    const char *folder = under ? sb_join_path(&self->scratch, self->config->path, under) : self->config->path;
    SB_TRY(sb_list_folder(&self->scratch, folder, &listing));
    for (int64_t i = 0; i < listing.count; i++) {
        const sb_listed *item = &listing.items[i];
        const char *dot = strrchr(item->name, '.');
        if (item->is_hidden)
            continue;
        if (item->type == SB_LISTED_FOLDER && !under)
            SB_TRY(list_json(self, item->name));
        else if (item->type != SB_LISTED_FOLDER && dot && strcasecmp(dot, ".json") == 0)
            sb_entries_add(&self->scratch, &self->json,
                           (sb_entry){under ? sb_join_path(&self->scratch, under, item->name) : item->name, ""});
    }
    return sb_arena_status(&self->scratch);
}

// By the last word in the path that names one, as in "annotations/instances_val2017.json" or "valid/labels.json".
static sb_data_split split_of(const char *path) {
    sb_data_split found = SB_SPLIT_COUNT;
    for (const char *at = path; *at;) {
        size_t length = 0;
        while (isalpha((unsigned char)at[length]))
            length++;
        sb_data_split split = sb_split_called(at, length);
        found = split == SB_SPLIT_COUNT ? found : split;
        at += length > 0 ? length : 1;
    }
    return found;
}

static sb_status find_annotations(search *self, const char *paths[SB_SPLIT_COUNT]) {
    const sb_data_config *config = self->config;
    SB_TRY(list_json(self, NULL));
    bool has_instances = false;
    for (int64_t i = 0; i < self->json.count; i++)
        has_instances |= sb_starts_with(base_name(self->json.items[i].key), instances);
    sb_candidate found[SB_SPLIT_COUNT + 1] = {0}; // the last for files of no split
    for (int64_t i = 0; i < self->json.count; i++) {
        const char *name = self->json.items[i].key;
        if (!has_instances || sb_starts_with(base_name(name), instances))
            sb_add_candidate(&found[split_of(name)], sb_join_path(&self->dataset->arena, config->path, name));
    }
    if (!found[SB_TRAIN_SPLIT].path)
        found[SB_TRAIN_SPLIT] = found[SB_SPLIT_COUNT];
    SB_TRY(sb_settle_splits(self->dataset, SB_LABELS, "annotations", found, paths));
    if (paths[SB_TRAIN_SPLIT])
        return SB_OK;
    return SB_FAIL(SB_INVALID,
                   "no JSON file for training is in %s or in a folder there; name it with data.train_annotations%s",
                   config->path, sb_path_advice(config));
}

// NULL if it is not there, however its name is spelled.
static const char *find_image(sb_arena *arena, const char *folder, const char *file_name) {
    const char *tail = sb_coco_find_file(folder, file_name);
    tail = tail ? tail : sb_coco_find_file(folder, sb_composed_name(arena, file_name));
    tail = tail ? tail : sb_coco_find_file(folder, sb_decomposed_name(arena, file_name));
    return tail ? sb_join_path(arena, folder, tail) : NULL;
}

// Unless one was found already. Several images are looked for, so that a missing one is told from a wrong folder.
static void try_folder(search *self, const sb_coco *coco, const char *parent, const char *name, const char **found) {
    enum { PROBES = 16 };
    const char *folder = name ? sb_join_path(&self->scratch, parent, name) : parent;
    for (int i = 0; !*found && i < PROBES && sb_is_folder(folder); i++)
        if (find_image(&self->scratch, folder, coco->images[coco->image_count * i / PROBES].file_name))
            *found = folder;
}

// Splits may have images of the same names, so the folders that are one split's own come first.
static const char *guess_folder(search *self, sb_data_split split, const char *json, const sb_coco *coco) {
    const char *top = self->config->path, *beside = sb_parent_path(&self->scratch, json), *stem = base_name(json);
    const char *images = sb_join_path(&self->scratch, top, "images");
    stem += sb_starts_with(stem, instances) ? strlen(instances) : 0;
    stem = sb_arena_format(&self->scratch, "%.*s", (int)strcspn(stem, "."), stem);
    sb_data_split called = split_of(sb_name_under_data(&self->scratch, self->config, json));
    const char *const stems[] = {*stem ? stem : NULL, NULL};
    const char *const *names[] = {stems, sb_split_words[called == SB_SPLIT_COUNT ? split : called]};
    const char *found = NULL;
    for (int i = 0; i < SB_COUNT(names); i++) {
        for (const char *const *name = names[i]; *name; name++) {
            try_folder(self, coco, top, *name, &found);
            try_folder(self, coco, images, *name, &found);
        }
    }
    static const char *const common[] = {NULL, "images", "data", "JPEGImages"};
    for (int i = 0; i < 2 * SB_COUNT(common); i++)
        try_folder(self, coco, i < SB_COUNT(common) ? beside : top, common[i % SB_COUNT(common)], &found);
    return found;
}

static sb_status find_images(search *self, sb_data_split split, const char *json, sb_source *source) {
    const sb_data_config *config = self->config;
    sb_arena *arena = &self->dataset->arena;
    const sb_coco *coco = &source->truth;
    const char *named = config->files[split][SB_IMAGES];
    const char *folder = sb_equal(named, SB_FIND_IT) ? guess_folder(self, split, json, coco)
                                                     : sb_resolve_path(arena, config->path, named);
    if (!folder)
        return SB_FAIL(SB_INVALID, "found none of the images of %s, such as %s; name their folder with data.%s_images",
                       json, coco->images->file_name, sb_split_names[split]);
    source->records[SB_IMAGES].path = sb_arena_copy(arena, folder);
    source->files = sb_arena_allocate(arena, source->count, sizeof *source->files);
    if (!source->files)
        return SB_NO_MEMORY;
    sb_tally missing = {0};
    for (int64_t i = 0; i < source->count; i++) {
        const char *path = find_image(arena, folder, coco->images[i].file_name);
        if (path)
            source->files[i] = (sb_source_file){path, sb_name_under_data(arena, config, path)};
        else
            sb_tally_add(&missing, coco->images[i].file_name);
    }
    SB_TRY(sb_arena_status(arena));
    if (missing.count == 0)
        return SB_OK;
    return SB_FAIL(SB_INVALID, "%s lacks %lld of the %lld images of %s: %s", folder, (long long)missing.count,
                   (long long)source->count, json, sb_tally_names(&self->scratch, &missing));
}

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

static sb_status read_annotations(search *self, sb_data_split split, const char *json) {
    sb_dataset *dataset = self->dataset;
    sb_source *source = &dataset->stored[split];
    const sb_coco *training = split == SB_TRAIN_SPLIT ? NULL : &dataset->stored[SB_TRAIN_SPLIT].truth;
    sb_digest digest;
    SB_TRY(sb_coco_read(&dataset->arena, json, training, &source->truth, &digest));
    source->count = source->truth.image_count;
    if (source->count == 0)
        return SB_FAIL(SB_INVALID, "%s lists no images", json);
    source->records[SB_LABELS].path = json;
    source->records[SB_LABELS].file_sha256 = sb_arena_copy(&dataset->arena, sb_digest_hex(&digest).text);
    return find_images(self, split, json, source);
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
static sb_status load(search *self) {
    sb_dataset *dataset = self->dataset;
    const char *paths[SB_SPLIT_COUNT];
    SB_TRY(find_annotations(self, paths));
    for (sb_data_split split = 0; split < SB_SPLIT_COUNT; split++)
        if (paths[split])
            SB_TRY(read_annotations(self, split, paths[split]));
    for (sb_data_split split = 0; split < SB_SPLIT_COUNT; split++) {
        if (!paths[split])
            continue;
        SB_TRY(sb_scan_files(dataset, &dataset->stored[split]));
        SB_TRY(settle_sizes(&dataset->arena, paths[split], &dataset->stored[split]));
        SB_TRY(check_boxes(dataset, split, paths[split]));
        SB_TRY(sb_describe_files(dataset, &dataset->stored[split]));
    }
    SB_TRY(name_classes(dataset));
    return sb_arena_status(&self->scratch);
}

sb_status sb_load_coco(const sb_data_config *config, sb_dataset *dataset) {
    SB_TRY(sb_check_data_path(config, "the folder that holds the annotations and images"));
    search self = {config, dataset};
    sb_status status = load(&self);
    sb_arena_release(&self.scratch);
    return status;
}
