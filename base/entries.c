#include "base/entries.h"

#include "base/text.h"

void sb_entries_add(sb_arena *arena, sb_entries *entries, sb_entry entry) {
    if (!sb_arena_reserve(arena, &entries->items, &entries->capacity, entries->count + 1, sizeof entry))
        return;
    entries->items[entries->count++] = (sb_entry){
        .key = sb_arena_copy(arena, entry.key),
        .value = sb_arena_copy(arena, entry.value),
        .role = entry.role ? sb_arena_copy(arena, entry.role) : "",
        .owner = entry.owner ? sb_arena_copy(arena, entry.owner) : "",
    };
}

const sb_entry *sb_entries_find(const sb_entries *entries, const char *key) {
    for (int64_t i = 0; i < entries->count; i++)
        if (sb_equal(entries->items[i].key, key))
            return &entries->items[i];
    return NULL;
}

const char *sb_entries_value(const sb_entries *entries, const char *key) {
    const sb_entry *entry = sb_entries_find(entries, key);
    return entry ? entry->value : "";
}
