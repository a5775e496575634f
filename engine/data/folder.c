// Photos in a folder for each class, with or without a folder for each split above those.
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/integers.h"
#include "engine/data/formats.h"
#include "engine/data/layout.h"

typedef struct {
    const char *class_name, *path; // composed; the path is within the split's folder
    sb_source_file file;
} photo;

typedef struct {
    const sb_data_config *config;
    sb_dataset *dataset;
    sb_arena scratch;
    const char *folder; // of the split that is being read
    photo *photos;
    int64_t count, capacity;
    sb_tally strays, empty_classes;
    bool has_flat_class; // one with a photo directly in it
} survey;

// The folders from a split's down to the one that is being read, since a link may lead back up.
typedef struct trail {
    const struct trail *parent;
    const char *class_name;
    dev_t device;
    ino_t inode;
} trail;

static bool is_photo(const sb_listed *item) {
    static const char *const extensions[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
    const char *dot = strrchr(item->name, '.');
    if (!dot || item->is_hidden || item->type == SB_LISTED_FOLDER || item->type == SB_LISTED_OTHER)
        return false;
    for (int i = 0; i < SB_COUNT(extensions); i++)
        if (strcasecmp(dot, extensions[i]) == 0)
            return true;
    return false;
}

static bool is_visible_folder(const sb_listed *item) {
    return item->type == SB_LISTED_FOLDER && !item->is_hidden;
}

static sb_status add_photo(survey *self, const char *class_name, const char *path) {
    sb_arena *arena = &self->dataset->arena;
    if (!sb_reserve(&self->photos, &self->capacity, self->count + 1, sizeof(photo)))
        return SB_NO_MEMORY;
    path = sb_arena_copy(arena, path);
    const char *inner = path + strlen(self->folder);
    self->photos[self->count++] = (photo){
        class_name, sb_composed_name(&self->scratch, inner), {path, sb_name_under_data(arena, self->config, path)}};
    return sb_arena_status(arena);
}

static sb_status enter(const char *path, trail *here) {
    struct stat status;
    if (stat(path, &status) != 0)
        return SB_FAIL_ERRNO("cannot list %s", path);
    here->device = status.st_dev;
    here->inode = status.st_ino;
    for (const trail *above = here->parent; above; above = above->parent)
        if (above->device == here->device && above->inode == here->inode)
            return SB_FAIL(SB_INVALID, "%s is a link to a folder that holds it", path);
    return SB_OK;
}

// A split's own folder has no class name. A broken link may have been a whole class, so it is never just skipped.
static sb_status walk(survey *self, const char *folder, trail here) {
    sb_listing listing;
    SB_TRY(enter(folder, &here));
    SB_TRY(sb_list_folder(&self->scratch, folder, &listing));
    for (int64_t i = 0; i < listing.count; i++) {
        const sb_listed *item = &listing.items[i];
        const char *path = sb_join_path(&self->scratch, folder, item->name);
        if (item->type == SB_LISTED_BROKEN_LINK && !item->is_hidden)
            return SB_FAIL(SB_INVALID, "%s is a link that leads nowhere", path);
        if (is_visible_folder(item)) {
            int64_t before = self->count;
            const char *name = here.class_name ? here.class_name : sb_composed_name(&self->scratch, item->name);
            SB_TRY(walk(self, path, (trail){&here, name}));
            if (!here.class_name && self->count == before)
                sb_tally_add(&self->empty_classes, sb_name_under_data(&self->scratch, self->config, path));
        } else if (here.class_name && is_photo(item)) {
            self->has_flat_class |= !here.parent->class_name;
            SB_TRY(add_photo(self, here.class_name, path));
        } else {
            sb_tally_add(&self->strays, sb_name_under_data(&self->scratch, self->config, path));
        }
    }
    return sb_arena_status(&self->scratch);
}

// Two names may be one when composed.
static int photo_order(const void *first, const void *second) {
    const photo *a = first, *b = second;
    int order = strcmp(a->class_name, b->class_name);
    order = order ? order : strcmp(a->path, b->path);
    return order ? order : strcmp(a->file.path, b->file.path);
}

static sb_status name_classes(survey *self, const char *folder) {
    sb_dataset *dataset = self->dataset;
    int64_t capacity = 0;
    for (int64_t i = 0; i < self->count; i++) {
        if (i > 0 && sb_equal(self->photos[i].class_name, self->photos[i - 1].class_name))
            continue;
        if (!sb_arena_reserve(&dataset->arena, &dataset->class_names, &capacity, dataset->classes + 1, sizeof(char *)))
            return SB_NO_MEMORY;
        dataset->class_names[dataset->classes++] = sb_arena_copy(&dataset->arena, self->photos[i].class_name);
    }
    if (dataset->classes == 1)
        return SB_FAIL(SB_INVALID,
                       "%s has only the class '%s'; data.path should hold a folder for each class, or train/", folder,
                       dataset->class_names[0]);
    if (!self->has_flat_class && sb_equal(self->config->files[SB_TRAIN_SPLIT][SB_IMAGES], SB_FIND_IT) &&
        sb_equal(folder, self->config->path))
        SB_WARN_OF_DATA(dataset,
                        "the classes are the %lld folders in %s, though none has images but in further folders; if "
                        "they are splits, name them with data.train_folder and data.test_folder",
                        (long long)dataset->classes, folder);
    return SB_OK;
}

// The classes are the training split's, so that no other can change what is trained. Both lists are sorted.
static sb_status assign_labels(survey *self, const char *folder, sb_source *source) {
    sb_dataset *dataset = self->dataset;
    sb_tally absent = {0};
    int64_t next = 0;
    for (int32_t label = 0; label < dataset->classes; label++) {
        int64_t first = next;
        for (; next < self->count && sb_equal(self->photos[next].class_name, dataset->class_names[label]); next++)
            source->labels[next] = label;
        if (next == first)
            sb_tally_add(&absent, dataset->class_names[label]);
    }
    if (next < self->count)
        return SB_FAIL(SB_INVALID, "%s has the class '%s', of which %s has no images", folder,
                       self->photos[next].class_name, dataset->stored[SB_TRAIN_SPLIT].records[SB_IMAGES].path);
    if (absent.count > 0)
        SB_WARN_OF_DATA(dataset, "%s has no images of %s", folder, sb_tally_names(&self->scratch, &absent));
    return SB_OK;
}

static sb_status read_split(survey *self, sb_data_split split, const char *folder) {
    sb_dataset *dataset = self->dataset;
    sb_source *source = &dataset->stored[split];
    self->folder = folder;
    self->count = 0;
    SB_TRY(walk(self, folder, (trail){0}));
    if (self->count == 0)
        return SB_FAIL(SB_INVALID, "%s has no JPEG or PNG files in folders of classes, as in CLASS/photo.jpg%s", folder,
                       sb_path_advice(self->config));
    qsort(self->photos, (size_t)self->count, sizeof(photo), photo_order);
    if (split == SB_TRAIN_SPLIT)
        SB_TRY(name_classes(self, folder));

    source->count = self->count;
    source->records[SB_IMAGES].path = source->records[SB_LABELS].path = sb_arena_copy(&dataset->arena, folder);
    source->files = sb_arena_allocate(&dataset->arena, self->count, sizeof *source->files);
    source->labels = sb_arena_allocate(&dataset->arena, self->count, sizeof *source->labels);
    if (!source->files || !source->labels)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < self->count; i++)
        source->files[i] = self->photos[i].file;
    return assign_labels(self, folder, source);
}

static sb_status has_folders(survey *self, const char *folder, bool *answer) {
    sb_listing listing;
    SB_TRY(sb_list_folder(&self->scratch, folder, &listing));
    *answer = false;
    for (int64_t i = 0; i < listing.count; i++)
        *answer |= is_visible_folder(&listing.items[i]);
    return SB_OK;
}

// A folder with a split's name and no folders in it is a class, as trains may be; or else photos without labels.
static sb_status find_splits(survey *self, const sb_listing *top, sb_candidate found[SB_SPLIT_COUNT]) {
    for (int64_t i = 0; i < top->count; i++) {
        const sb_listed *item = &top->items[i];
        sb_data_split split = sb_split_called(item->name, strlen(item->name));
        if (split == SB_SPLIT_COUNT)
            continue;
        const char *path = sb_join_path(&self->scratch, self->config->path, item->name);
        bool is_split = false;
        if (item->type == SB_LISTED_BROKEN_LINK)
            return SB_FAIL(SB_INVALID, "%s is a link that leads nowhere", path);
        if (item->type == SB_LISTED_FOLDER)
            SB_TRY(has_folders(self, path, &is_split));
        if (is_split)
            sb_add_candidate(&found[split], path);
    }
    return SB_OK;
}

// Unless the config says which to use.
static void warn_of_unused_folders(survey *self, const sb_listing *top, const sb_candidate found[SB_SPLIT_COUNT]) {
    sb_tally unused = {0};
    for (int split = 0; split < SB_SPLIT_COUNT; split++)
        if (!sb_equal(self->config->files[split][SB_IMAGES], SB_FIND_IT))
            return;
    for (int64_t i = 0; i < top->count; i++) {
        const sb_listed *item = &top->items[i];
        sb_data_split split = sb_split_called(item->name, strlen(item->name));
        if (is_visible_folder(item) && (split == SB_SPLIT_COUNT || !found[split].path))
            sb_tally_add(&unused, item->name);
    }
    if (unused.count > 0)
        SB_WARN_OF_DATA(self->dataset, "not used, as no split with folders of classes: %s in %s",
                        sb_tally_names(&self->scratch, &unused), self->config->path);
}

static sb_status choose_folders(survey *self, const char *folders[SB_SPLIT_COUNT]) {
    const sb_data_config *config = self->config;
    sb_listing top;
    sb_candidate found[SB_SPLIT_COUNT] = {0};
    SB_TRY(sb_list_folder(&self->scratch, config->path, &top));
    SB_TRY(find_splits(self, &top, found));
    SB_TRY(sb_settle_splits(self->dataset, SB_IMAGES, "folder", found, folders));
    if (folders[SB_TRAIN_SPLIT]) {
        warn_of_unused_folders(self, &top, found);
        return SB_OK;
    }
    const char *other = folders[SB_TEST_SPLIT] ? folders[SB_TEST_SPLIT] : folders[SB_VALIDATION_SPLIT];
    if (other)
        return SB_FAIL(SB_INVALID, "there is %s, but no train/ with folders of classes; name it with data.train_folder",
                       other);
    folders[SB_TRAIN_SPLIT] = config->path;
    return SB_OK;
}

static sb_status load(survey *self) {
    sb_dataset *dataset = self->dataset;
    const char *folders[SB_SPLIT_COUNT];
    SB_TRY(choose_folders(self, folders));
    for (sb_data_split split = 0; split < SB_SPLIT_COUNT; split++)
        if (folders[split])
            SB_TRY(read_split(self, split, folders[split]));
    if (self->strays.count > 0)
        SB_WARN_OF_DATA(dataset, "skipped %lld stray file%s: %s", (long long)self->strays.count,
                        sb_tally_plural(&self->strays), sb_tally_names(&self->scratch, &self->strays));
    if (self->empty_classes.count > 0)
        SB_WARN_OF_DATA(dataset, "skipped %lld folder%s with no images: %s", (long long)self->empty_classes.count,
                        sb_tally_plural(&self->empty_classes), sb_tally_names(&self->scratch, &self->empty_classes));
    return sb_arena_status(&self->scratch);
}

sb_status sb_load_folder(const sb_data_config *config, sb_dataset *dataset) {
    SB_TRY(sb_check_data_path(config, "the folders of photos"));
    dataset->sample = SB_SHAPE(config->size[0], config->size[1], config->channels);
    survey self = {config, dataset};
    sb_status status = load(&self);
    sb_free(self.photos);
    sb_arena_release(&self.scratch);
    SB_TRY(status);
    for (sb_source *source = dataset->stored; source < dataset->stored + SB_SPLIT_COUNT; source++) {
        if (source->count > 0) {
            SB_TRY(sb_scan_files(dataset, source));
            SB_TRY(sb_describe_files(dataset, source));
        }
    }
    return SB_OK;
}
