// Looking into and editing the tree.
#include "base/yaml.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/numbers.h"
#include "base/text.h"

sb_yaml *sb_yaml_get(const sb_yaml *map, const char *key) {
    for (int64_t i = 0; map && map->type == SB_YAML_MAP && i < map->count; i++)
        if (sb_equal(map->items[i]->key, key))
            return map->items[i];
    return NULL;
}

sb_yaml *sb_yaml_new(sb_arena *arena, sb_yaml_type type, const sb_yaml *origin) {
    sb_yaml *node = sb_arena_allocate(arena, 1, sizeof *node);
    if (node)
        *node = (sb_yaml){.type = type, .text = "", .source = origin->source, .line = origin->line};
    return node;
}

sb_status sb_yaml_append(sb_arena *arena, sb_yaml *parent, const char *key, sb_yaml *item) {
    if (!item || !sb_arena_reserve(arena, &parent->items, &parent->capacity, parent->count + 1, sizeof(sb_yaml *)))
        return SB_NO_MEMORY;
    item->key = key;
    parent->items[parent->count++] = item;
    return SB_OK;
}

sb_status sb_yaml_wrap(sb_arena *arena, sb_yaml *node, const char *key) {
    sb_yaml *inner = sb_yaml_new(arena, node->type, node);
    if (!inner)
        return SB_NO_MEMORY;
    *inner = *node;
    *node = (sb_yaml){.type = SB_YAML_MAP, .key = inner->key, .text = "", .source = inner->source, .line = inner->line};
    return sb_yaml_append(arena, node, key, inner);
}

// Finds or makes the child that one part of a path names. Errors are blamed on `origin`.
static sb_status descend(sb_arena *arena, sb_yaml **node, const char *path, const char *part, const sb_yaml *origin) {
    sb_yaml *parent = *node;
    if (parent->type == SB_YAML_SCALAR)
        return SB_FAIL_AT(origin, path, "is the single value '%s', and has no '%s' inside", parent->text, part);
    if (parent->type == SB_YAML_LIST) {
        int64_t index;
        if (!sb_parse_integer(part, &index) || index < 0 || index >= parent->count)
            return SB_FAIL_AT(origin, path, "is a list of %lld items, numbered from 0; it has no item '%s'",
                              (long long)parent->count, part);
        *node = parent->items[index];
        return SB_OK;
    }
    parent->type = SB_YAML_MAP;
    *node = sb_yaml_get(parent, part);
    if (*node)
        return SB_OK;
    *node = sb_yaml_new(arena, SB_YAML_NULL, origin);
    return sb_yaml_append(arena, parent, part, *node);
}

static void remove_item(sb_yaml *parent, const sb_yaml *item) {
    int64_t kept = 0;
    for (int64_t i = 0; i < parent->count; i++)
        if (parent->items[i] != item)
            parent->items[kept++] = parent->items[i];
    parent->count = kept;
}

sb_status sb_yaml_set(sb_arena *arena, sb_yaml *root, const char *path, sb_yaml *value) {
    sb_yaml *node = root, *parent = root;
    bool existed = false;
    if (strlen(path) > SB_YAML_LONGEST_KEY)
        return SB_FAIL_AT(value, "", "a key is longer than %d bytes", SB_YAML_LONGEST_KEY);
    for (const char *at = path; *at || node == root;) {
        int length = (int)strcspn(at, ".[]");
        if (length == 0)
            return SB_FAIL_AT(value, "", "'%s' is not a key such as train.optimizer.lr", path);
        const char *above = sb_arena_format(arena, "%.*s", at == path ? 0 : (int)(at - path) - 1, path);
        const char *part = sb_arena_format(arena, "%.*s", length, at);
        parent = node;
        existed = parent->type == SB_YAML_LIST || sb_yaml_get(parent, part);
        SB_TRY(descend(arena, &node, above, part, value));
        at += length;
        at += *at == ']';
        at += *at == '.' || *at == '[';
    }
    value->key = node->key;
    *node = *value;
    if (value->type == SB_YAML_NULL && existed)
        remove_item(parent, node);
    return sb_arena_status(arena);
}

void sb_yaml_set_error(const sb_yaml *at, const char *path, const char *format, ...) {
    char message[SB_ERROR_CAPACITY], line[16] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (at->line > 0)
        snprintf(line, sizeof line, ":%d", at->line);
    sb_set_error("%s%s: %s%s%s", at->source, line, path, *path ? ": " : "", message);
}
