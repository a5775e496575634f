// A map from 64-bit hashes to indices, with room for a number of them that is known beforehand. It lives in an arena.
#pragma once

#include "base/memory.h"

typedef struct {
    struct sb_hash_slot *slots;
    uint64_t mask;
} sb_hash_index;

sb_status sb_hash_index_make(sb_arena *arena, int64_t room, sb_hash_index *map) SB_MUST_USE;
void sb_hash_index_put(sb_hash_index *map, uint64_t hash, int64_t index); // replaces; `index` is not negative
int64_t sb_hash_index_get(const sb_hash_index *map, uint64_t hash);       // -1 if absent

// Continues `hash`, which starts at 0, over some text.
uint64_t sb_hash_text(uint64_t hash, const char *text, size_t length);
