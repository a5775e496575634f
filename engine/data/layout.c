#include "engine/data/layout.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <utf8proc.h>

#include "base/anonymous.h"
#include "base/files.h"
#include "base/integers.h"
#include "engine/data/formats.h"

static const char *normalize(sb_arena *arena, const char *name, utf8proc_option_t form) {
    const char *at = name;
    while (*at && (unsigned char)*at < 128)
        at++;
    if (!*at)
        return name;
    utf8proc_uint8_t *normal = NULL;
    utf8proc_ssize_t length =
        utf8proc_map((const utf8proc_uint8_t *)name, 0, &normal, UTF8PROC_NULLTERM | UTF8PROC_STABLE | form);
    arena->failed |= length == UTF8PROC_ERROR_NOMEM;
    name = length >= 0 ? sb_arena_copy(arena, (const char *)normal) : name;
    free(normal);
    return name;
}

const char *sb_composed_name(sb_arena *arena, const char *name) {
    return normalize(arena, name, UTF8PROC_COMPOSE);
}

const char *sb_decomposed_name(sb_arena *arena, const char *name) {
    return normalize(arena, name, UTF8PROC_DECOMPOSE);
}

const char *sb_join_path(sb_arena *arena, const char *folder, const char *name) {
    return sb_arena_format(arena, "%s%s%s", folder, sb_ends_with(folder, "/") ? "" : "/", name);
}

const char *sb_name_under_data(sb_arena *arena, const sb_data_config *config, const char *path) {
    size_t length = strlen(config->path);
    length -= config->path[length - 1] == '/';
    bool is_under = strncmp(path, config->path, length) == 0 && path[length] == '/';
    const char *name = is_under ? path + length + strspn(path + length, "/") : sb_anonymous_path(arena, path);
    while (sb_starts_with(name, "./"))
        name += 2;
    return sb_composed_name(arena, name);
}

static sb_listed_type type_of(DIR *folder, const struct dirent *entry) {
    if (entry->d_type == DT_REG || entry->d_type == DT_DIR)
        return entry->d_type == DT_REG ? SB_LISTED_FILE : SB_LISTED_FOLDER;
    struct stat status;
    if (fstatat(dirfd(folder), entry->d_name, &status, 0) != 0)
        return SB_LISTED_BROKEN_LINK;
    return S_ISREG(status.st_mode) ? SB_LISTED_FILE : S_ISDIR(status.st_mode) ? SB_LISTED_FOLDER : SB_LISTED_OTHER;
}

static sb_status read_entries(sb_arena *arena, const char *path, DIR *folder, sb_listing *listing) {
    static const char *const leftovers[] = {
        "__MACOSX", "__pycache__", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information", NULL};
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return errno ? SB_FAIL_ERRNO("cannot list %s", path) : sb_arena_status(arena);
        if (sb_equal(entry->d_name, ".") || sb_equal(entry->d_name, ".."))
            continue;
        if (!sb_arena_reserve(arena, &listing->items, &listing->capacity, listing->count + 1, sizeof(sb_listed)))
            return SB_NO_MEMORY;
        listing->items[listing->count++] =
            (sb_listed){sb_arena_copy(arena, entry->d_name), type_of(folder, entry),
                        entry->d_name[0] == '.' || sb_word_index(entry->d_name, leftovers) >= 0};
    }
}

static int name_order(const void *a, const void *b) {
    return strcmp(((const sb_listed *)a)->name, ((const sb_listed *)b)->name);
}

sb_status sb_list_folder(sb_arena *arena, const char *folder, sb_listing *listing) {
    *listing = (sb_listing){0};
    DIR *stream = opendir(folder);
    if (!stream)
        return SB_FAIL_ERRNO("cannot list %s", folder);
    sb_status status = read_entries(arena, folder, stream, listing);
    closedir(stream);
    if (listing->count > 0)
        qsort(listing->items, (size_t)listing->count, sizeof(sb_listed), name_order);
    return status;
}

static const char *const train_words[] = {"train", "training", NULL}, *const test_words[] = {"test", "testing", NULL},
                         *const validation_words[] = {"val", "valid", "validation", NULL};
const char *const *const sb_split_words[] = {train_words, test_words, validation_words};

sb_data_split sb_split_called(const char *word, size_t length) {
    for (sb_data_split split = 0; split < SB_SPLIT_COUNT; split++)
        for (const char *const *known = sb_split_words[split]; *known; known++)
            if (strlen(*known) == length && strncasecmp(word, *known, length) == 0)
                return split;
    return SB_SPLIT_COUNT;
}

void sb_add_candidate(sb_candidate *candidate, const char *path) {
    if (!candidate->path)
        candidate->path = path;
    else if (!candidate->rival)
        candidate->rival = path;
}

static bool is_among(const char *path, const char *const paths[SB_SPLIT_COUNT]) {
    for (int split = 0; split < SB_SPLIT_COUNT; split++)
        if (paths[split] && sb_is_same_file(path, paths[split]))
            return true;
    return false;
}

sb_status sb_settle_splits(sb_dataset *dataset, sb_data_content content, const char *key,
                           const sb_candidate found[SB_SPLIT_COUNT], const char *paths[SB_SPLIT_COUNT]) {
    const sb_data_config *config = dataset->stored->config;
    sb_arena *arena = &dataset->arena;
    bool is_open[SB_SPLIT_COUNT];
    for (int split = 0; split < SB_SPLIT_COUNT; split++) {
        const char *name = config->files[split][content];
        is_open[split] = sb_equal(name, SB_FIND_IT);
        paths[split] =
            is_open[split] || sb_equal(name, SB_LEAVE_IT) ? NULL : sb_resolve_path(arena, config->path, name);
        const char *own_key = sb_arena_format(arena, "data.%s_%s", sb_split_names[split], key);
        if (paths[split] && !sb_path_exists(paths[split]))
            return SB_FAIL_AT(sb_schema_place(config->origin, own_key + strlen("data.")), own_key, "%s is missing%s",
                              paths[split], sb_path_advice(config));
        if (is_open[split] && found[split].rival)
            return SB_FAIL(SB_INVALID, "both %s and %s look like the %s split; choose with %s", found[split].path,
                           found[split].rival, sb_split_names[split], own_key);
    }
    for (int split = 0; split < SB_SPLIT_COUNT; split++)
        if (is_open[split] && found[split].path && !is_among(found[split].path, paths))
            paths[split] = found[split].path;

    const char **validation = &paths[SB_VALIDATION_SPLIT];
    if (*validation && is_open[SB_VALIDATION_SPLIT] && is_open[SB_TEST_SPLIT] && !paths[SB_TEST_SPLIT]) {
        paths[SB_TEST_SPLIT] = *validation;
        *validation = NULL;
    }
    if (*validation && (config->validation > 0 || config->folds > 0)) {
        SB_WARN_OF_DATA(dataset, "%s is not used, since data.%s holds samples out of the training data", *validation,
                        config->folds > 0 ? "folds" : "validation");
        *validation = NULL;
    }
    return sb_arena_status(arena);
}

void sb_tally_add(sb_tally *tally, const char *name) {
    if (tally->count < SB_COUNT(tally->names))
        tally->names[tally->count] = name;
    tally->count++;
}

const char *sb_tally_names(sb_arena *arena, const sb_tally *tally) {
    int64_t named = sb_min(tally->count, SB_COUNT(tally->names));
    const char *text = "";
    for (int64_t i = 0; i < named; i++)
        text = sb_arena_format(arena, "%s%s%s", text,
                               i == 0                 ? ""
                               : i + 1 < tally->count ? ", "
                                                      : " and ",
                               tally->names[i]);
    return named < tally->count ? sb_arena_format(arena, "%s and %lld more", text, (long long)(tally->count - named))
                                : text;
}
