// Allocation. Every function here returns NULL (or false) with the error text set when memory runs out.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { SB_ALIGNMENT = 64 }; // a cache line, and the widest vector

// Zeroed memory for `count` items, aligned to SB_ALIGNMENT. Release it with sb_free.
void *sb_allocate(int64_t count, size_t item_size) SB_MUST_USE;
void sb_free(void *memory);

// Makes the array at *items_address hold at least `needed` items. New items are zero. On failure it stays as it was.
bool sb_reserve(void *items_address, int64_t *capacity, int64_t needed, size_t item_size) SB_MUST_USE;

// Many small objects that die together. A zeroed arena is empty.
typedef struct {
    struct sb_arena_block *blocks;
    bool failed; // stays set after any failure, so that code which builds strings can check once, at its end
} sb_arena;

void *sb_arena_allocate(sb_arena *arena, int64_t count, size_t item_size) SB_MUST_USE;
// As sb_reserve, for an array that lives in the arena.
bool sb_arena_reserve(sb_arena *arena, void *items_address, int64_t *capacity, int64_t needed, size_t item_size)
    SB_MUST_USE;
// Never NULL: a failure gives "" and sets arena->failed.
const char *sb_arena_format(sb_arena *arena, const char *format, ...) SB_PRINTF(2, 3);
const char *sb_arena_copy(sb_arena *arena, const char *text);
sb_status sb_arena_status(const sb_arena *arena) SB_MUST_USE;
void sb_arena_release(sb_arena *arena);
