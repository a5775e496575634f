// An ordered list of keys and values, as text. It lives in an arena, which also remembers a failure to add.
#pragma once

#include "base/memory.h"

typedef struct {
    const char *key, *value;
    const char *role;  // what kind of entry this is; the owner of the list defines the words
    const char *owner; // the named thing that it belongs to, or ""
} sb_entry;

typedef struct {
    sb_entry *items;
    int64_t count, capacity;
} sb_entries;

// Copies the texts. A NULL role or owner is "".
void sb_entries_add(sb_arena *arena, sb_entries *entries, sb_entry entry);
const sb_entry *sb_entries_find(const sb_entries *entries, const char *key); // NULL if absent
const char *sb_entries_value(const sb_entries *entries, const char *key);    // "" if absent
