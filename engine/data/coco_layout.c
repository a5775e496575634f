// Finds COCO annotations and their images, in the layouts that COCO itself and labelling tools have.
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/files.h"
#include "base/integers.h"
#include "engine/data/formats.h"
#include "engine/data/layout.h"

// COCO and CVAT start the names of annotations for detection so, and have other kinds beside them.
static const char instances[] = "instances_";

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// In `top`, and one folder down. The keys are paths under it.
static sb_status list_json(sb_arena *arena, const char *top, const char *under, sb_entries *json) {
    sb_listing listing;
    SB_TRY(sb_list_folder(arena, under ? sb_join_path(arena, top, under) : top, &listing));
    for (int64_t i = 0; i < listing.count; i++) {
        const sb_listed *item = &listing.items[i];
        const char *dot = strrchr(item->name, '.');
        if (item->is_hidden || item->type == SB_LISTED_OTHER)
            continue;
        if (item->type == SB_LISTED_FOLDER && !under)
            SB_TRY(list_json(arena, top, item->name, json));
        else if (item->type != SB_LISTED_FOLDER && dot && strcasecmp(dot, ".json") == 0)
            sb_entries_add(arena, json, (sb_entry){under ? sb_join_path(arena, under, item->name) : item->name, ""});
    }
    return sb_arena_status(arena);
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

static sb_status find_annotations(sb_arena *scratch, sb_dataset *dataset, const char *paths[SB_SPLIT_COUNT]) {
    const sb_data_config *config = dataset->stored->config;
    sb_entries json = {0};
    SB_TRY(list_json(scratch, config->path, NULL, &json));
    bool has_instances = false;
    for (int64_t i = 0; i < json.count; i++)
        has_instances |= sb_starts_with(base_name(json.items[i].key), instances);
    sb_candidate found[SB_SPLIT_COUNT + 1] = {0}; // the last for files of no split
    for (int64_t i = 0; i < json.count; i++) {
        const char *name = json.items[i].key;
        if (!has_instances || sb_starts_with(base_name(name), instances))
            sb_add_candidate(&found[split_of(name)], sb_join_path(&dataset->arena, config->path, name));
    }
    if (!found[SB_TRAIN_SPLIT].path)
        found[SB_TRAIN_SPLIT] = found[SB_SPLIT_COUNT];
    SB_TRY(sb_settle_splits(dataset, SB_LABELS, "annotations", found, paths));
    if (paths[SB_TRAIN_SPLIT])
        return SB_OK;
    return SB_FAIL(SB_INVALID,
                   "no JSON file for training is in %s or in a folder there; name it with data.train_annotations%s",
                   config->path, sb_path_advice(config));
}

sb_status sb_find_coco_annotations(sb_dataset *dataset, const char *paths[SB_SPLIT_COUNT]) {
    sb_arena scratch = {0};
    sb_status status = find_annotations(&scratch, dataset, paths);
    sb_arena_release(&scratch);
    return status;
}

typedef struct {
    sb_arena scratch;
    sb_source *source;
    bool takes_tails; // of names, which tools write with folders of the machine that they ran on
    const char *folder;
} search;

// By the longest tail of the name that is there, however it is spelled; or NULL.
static const char *find_image(search *self, const char *folder, const char *file_name) {
    sb_arena *arena = &self->scratch;
    for (const char *tail = file_name; *tail; tail += strcspn(tail, "/")) {
        tail += strspn(tail, "/");
        const char *spellings[] = {tail, sb_composed_name(arena, tail), sb_decomposed_name(arena, tail)};
        for (int i = 0; i < SB_COUNT(spellings); i++) {
            const char *path = i == 0 || !sb_equal(spellings[i], tail) ? sb_join_path(arena, folder, spellings[i]) : "";
            if (*path && sb_is_regular_file(path))
                return path;
        }
        if (!self->takes_tails)
            break;
    }
    return NULL;
}

// Unless one was found already. Several images are looked for, so that a missing one is told from a wrong folder.
static void try_folder(search *self, const char *parent, const char *name) {
    enum { PROBES = 16 };
    const sb_coco *coco = &self->source->truth;
    const char *folder = name ? sb_join_path(&self->scratch, parent, name) : parent;
    for (int i = 0; !self->folder && i < PROBES && sb_is_folder(folder); i++)
        if (find_image(self, folder, coco->images[coco->image_count * i / PROBES].file_name))
            self->folder = folder;
}

static void try_folders_in(search *self, const char *parent, const char *stem, sb_data_split called) {
    static const char *const common[] = {NULL, "images", "data", "JPEGImages"};
    const char *images = sb_join_path(&self->scratch, parent, "images");
    const char *const stems[] = {*stem ? stem : NULL, NULL};
    const char *const *names[] = {stems, sb_split_words[called]};
    for (int i = 0; i < SB_COUNT(names); i++) {
        for (const char *const *name = names[i]; *name; name++) {
            try_folder(self, parent, *name);
            try_folder(self, images, *name);
        }
    }
    for (int i = 0; i < SB_COUNT(common); i++)
        try_folder(self, parent, common[i]);
}

// Splits and versions of a data set may have images of the same names. So whole names come before tails, the JSON
// file's own folder before data.path, and in each the folders that are one split's before those that all may share.
static void guess_folder(search *self, const char *json, sb_data_split called) {
    const char *stem = base_name(json);
    stem += sb_starts_with(stem, instances) ? strlen(instances) : 0;
    stem = sb_arena_format(&self->scratch, "%.*s", (int)strcspn(stem, "."), stem);
    for (int pass = 0; pass < 2; pass++) {
        self->takes_tails = pass == 1;
        try_folders_in(self, sb_parent_path(&self->scratch, json), stem, called);
        try_folders_in(self, self->source->config->path, stem, called);
    }
}

static sb_status choose_folder(search *self, sb_data_split split, const char *json) {
    const sb_data_config *config = self->source->config;
    sb_data_split called = split_of(sb_name_under_data(&self->scratch, config, json));
    const char *named = config->files[split][SB_IMAGES];
    // The validation file may serve as the test split.
    if (sb_equal(named, SB_FIND_IT) && split == SB_TEST_SPLIT && called == SB_VALIDATION_SPLIT &&
        sb_equal(config->files[split][SB_LABELS], SB_FIND_IT))
        named = config->files[called][SB_IMAGES];
    if (sb_equal(named, SB_FIND_IT))
        guess_folder(self, json, called == SB_SPLIT_COUNT ? split : called);
    else
        self->folder = sb_resolve_path(&self->scratch, config->path, named);
    if (self->folder)
        return SB_OK;
    return SB_FAIL(SB_INVALID, "found none of the images of %s, such as %s; name their folder with data.%s_images",
                   json, self->source->truth.images->file_name, sb_split_names[split]);
}

typedef struct {
    const char *path, *file_name;
} match;

static int match_order(const void *left, const void *right) {
    const match *a = left, *b = right;
    int order = strcmp(a->path, b->path);
    return order ? order : strcmp(a->file_name, b->file_name);
}

// Two names with one tail are two images, of which one would get the other's pixels.
static sb_status check_distinct(search *self, const char *json) {
    const sb_source *source = self->source;
    match *matches = sb_arena_allocate(&self->scratch, source->count, sizeof *matches);
    if (!matches)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < source->count; i++)
        matches[i] = (match){source->files[i].path, source->truth.images[i].file_name};
    qsort(matches, (size_t)source->count, sizeof *matches, match_order);
    for (const match *next = matches + 1; next < matches + source->count; next++)
        if (sb_equal(next[-1].path, next->path) && !sb_equal(next[-1].file_name, next->file_name))
            return SB_FAIL(SB_INVALID, "%s has both %s and %s, and there is only %s for them; keep their folders", json,
                           next[-1].file_name, next->file_name, next->path);
    return SB_OK;
}

static sb_status find_images(search *self, sb_arena *arena, sb_data_split split) {
    sb_source *source = self->source;
    const char *json = source->records[SB_LABELS].path;
    SB_TRY(choose_folder(self, split, json));
    self->takes_tails = true;
    source->records[SB_IMAGES].path = sb_arena_copy(arena, self->folder);
    source->files = sb_arena_allocate(arena, source->count, sizeof *source->files);
    if (!source->files)
        return SB_NO_MEMORY;
    sb_tally missing = {0};
    for (int64_t i = 0; i < source->count; i++) {
        const char *name = source->truth.images[i].file_name, *path = find_image(self, self->folder, name);
        if (!path) {
            sb_tally_add(&missing, name);
            continue;
        }
        path = sb_arena_copy(arena, path);
        source->files[i] = (sb_source_file){path, sb_name_under_data(arena, source->config, path)};
    }
    SB_TRY(sb_arena_status(arena));
    SB_TRY(sb_arena_status(&self->scratch));
    if (missing.count == 0)
        return check_distinct(self, json);
    return SB_FAIL(SB_INVALID, "%s lacks %lld of the %lld images of %s: %s", self->folder, (long long)missing.count,
                   (long long)source->count, json, sb_tally_names(&self->scratch, &missing));
}

sb_status sb_find_coco_images(sb_dataset *dataset, sb_data_split split) {
    search self = {.source = &dataset->stored[split]};
    sb_status status = find_images(&self, &dataset->arena, split);
    sb_arena_release(&self.scratch);
    return status;
}
