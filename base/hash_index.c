#include "base/hash_index.h"

struct sb_hash_slot {
    uint64_t hash;
    int64_t successor; // of the index, so that zeroed memory is empty
};

sb_status sb_hash_index_make(sb_arena *arena, int64_t room, sb_hash_index *map) {
    int64_t size = 2;
    while (size < 2 * room)
        size *= 2;
    *map = (sb_hash_index){sb_arena_allocate(arena, size, sizeof *map->slots), (uint64_t)size - 1};
    return map->slots ? SB_OK : SB_NO_MEMORY;
}

static struct sb_hash_slot *slot_for(const sb_hash_index *map, uint64_t hash) {
    uint64_t at = hash * 0x9E3779B97F4A7C15U >> 32 & map->mask;
    while (map->slots[at].successor && map->slots[at].hash != hash)
        at = (at + 1) & map->mask;
    return &map->slots[at];
}

void sb_hash_index_put(sb_hash_index *map, uint64_t hash, int64_t index) {
    *slot_for(map, hash) = (struct sb_hash_slot){hash, index + 1};
}

int64_t sb_hash_index_get(const sb_hash_index *map, uint64_t hash) {
    return slot_for(map, hash)->successor - 1;
}

// FNV-1a, with the length to keep consecutive texts apart.
uint64_t sb_hash_text(uint64_t hash, const char *text, size_t length) {
    hash ^= 0xCBF29CE484222325U + length;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (uint8_t)text[i]) * 0x100000001B3U;
    return hash;
}
