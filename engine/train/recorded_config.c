#include "engine/train/recorded_config.h"

#include "base/anonymous.h"
#include "base/files.h"
#include "base/integers.h"
#include "base/numbers.h"

// Far above any real config. They bound the work that a stranger's file can ask for.
enum { MOST_ENTRIES = 100000, MOST_KEYS = 100, LONGEST_KEY = 200, LONGEST_LIST = 200 };

// Finds or makes a child. A number is an item of a list, and items come in order.
static sb_status descend(sb_arena *arena, const char *key, const char *part, sb_yaml **node) {
    sb_yaml *parent = *node;
    int64_t index;
    sb_yaml_type type = sb_parse_integer(part, &index) ? SB_YAML_LIST : SB_YAML_MAP;
    if (parent->type == SB_YAML_NULL)
        parent->type = type;
    if (parent->type != type || (type == SB_YAML_LIST ? index < 0 || index > parent->count : parent->count > MOST_KEYS))
        return SB_FAIL_AT(parent, key, "this key does not fit those before it in the recorded config");
    *node = type == SB_YAML_MAP ? sb_yaml_get(parent, part) : index < parent->count ? parent->items[index] : NULL;
    if (*node)
        return SB_OK;
    *node = sb_yaml_new(arena, SB_YAML_NULL, parent);
    return sb_yaml_append(arena, parent, type == SB_YAML_MAP ? part : NULL, *node);
}

// "[3,2]"
static sb_status fill_list(sb_arena *arena, sb_yaml *list, const char *text) {
    list->type = SB_YAML_LIST;
    for (const char *at = text + 1; *at && *at != ']'; at += *at == ',') {
        int length = (int)strcspn(at, ",]");
        sb_yaml *item = sb_yaml_new(arena, SB_YAML_SCALAR, list);
        SB_TRY(sb_yaml_append(arena, list, NULL, item));
        item->text = sb_arena_format(arena, "%.*s", length, at);
        at += length;
    }
    return SB_OK;
}

// Lists of numbers have one entry, so an item with its own is a pattern.
static bool is_item(const char *key) {
    const char *dot = strrchr(key, '.');
    return dot && sb_parse_integer(dot + 1, &(int64_t){0});
}

// A name, a pattern or a path stands as the user gave it, and may be "null" or "[1]". All else is in the schema's
// spelling.
static sb_status fill(sb_arena *arena, sb_yaml *node, const sb_entry *entry) {
    static const char *const verbatim_roles[] = {SB_ROLE_NAME, SB_ROLE_CONNECTION, SB_ROLE_PLACEMENT, NULL};
    const char *text = entry->value;
    if (node->type != SB_YAML_NULL)
        return SB_FAIL_AT(node, entry->key, "this key is in the recorded config twice");
    if (sb_word_index(entry->role, verbatim_roles) < 0 && !is_item(entry->key)) {
        if (sb_equal(text, "null"))
            return SB_OK;
        if (text[0] == '[' && sb_ends_with(text, "]") && strlen(text) <= LONGEST_LIST)
            return fill_list(arena, node, text);
    }
    node->type = SB_YAML_SCALAR;
    node->text = sb_arena_copy(arena, text);
    return SB_OK;
}

static sb_status add_entry(sb_arena *arena, sb_yaml *root, const sb_entry *entry) {
    if (strlen(entry->key) > LONGEST_KEY)
        return SB_FAIL_AT(root, "", "the recorded config has a key of more than %d bytes", LONGEST_KEY);
    sb_yaml *node = root;
    for (const char *at = entry->key;; at++) {
        int length = (int)strcspn(at, ".");
        SB_TRY(descend(arena, entry->key, sb_arena_format(arena, "%.*s", length, at), &node));
        at += length;
        if (!*at)
            return fill(arena, node, entry);
    }
}

// The path has lost its user's name, and a relative one its working folder, where the run file most often lies. A
// wrong guess does no harm, since what counts is the content's digest.
static const char *find_path(sb_arena *arena, const sb_run *run, const char *recorded, bool (*is_there)(const char *)) {
    const char *named = sb_personal_path(arena, recorded);
    const char *guesses[] = {recorded, named, sb_resolve_path(arena, sb_parent_path(arena, run->path), named)};
    for (int i = 0; i < SB_COUNT(guesses); i++)
        if (is_there(sb_resolve_path(arena, NULL, guesses[i])))
            return guesses[i];
    return recorded;
}

sb_status sb_recorded_config(sb_arena *arena, const sb_run *run, sb_yaml **root) {
    const sb_entries *entries = &run->header.config;
    if (!sb_equal(run->header.source, "engine"))
        return SB_FAIL(SB_INVALID, "%s was not made by 'samebits train', so it holds no config to train", run->path);
    if (entries->count > MOST_ENTRIES)
        return SB_FAIL(SB_INVALID, "%s: the recorded config has more than %d keys", run->path, MOST_ENTRIES);
    *root = sb_yaml_new(arena, SB_YAML_MAP, &(sb_yaml){.source = sb_arena_copy(arena, run->path)});
    if (!*root)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < entries->count; i++)
        if (!sb_equal(entries->items[i].role, SB_ROLE_WEIGHTS))
            SB_TRY(add_entry(arena, *root, &entries->items[i]));

    sb_yaml *path = sb_yaml_get(sb_yaml_get(*root, "data"), "path");
    if (path && *path->text && strlen(path->text) < PATH_MAX &&
        !sb_equal(sb_entries_value(entries, "data.format"), "shapes"))
        path->text = find_path(arena, run, path->text, sb_is_folder);
    sb_yaml *weights = sb_yaml_get(sb_yaml_get(*root, "model"), "weights");
    if (weights && *weights->text && strlen(weights->text) < PATH_MAX)
        weights->text = find_path(arena, run, weights->text, sb_is_regular_file);
    return sb_arena_status(arena);
}
