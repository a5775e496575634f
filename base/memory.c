#include "base/memory.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/integers.h"

// To AddressSanitizer a block of an arena is one object, unless it is told of a gap behind each item.
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define HAS_GAPS
#endif
#endif
#if defined(HAS_GAPS) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
enum { GAP_BYTES = 0 };
#endif
#include "base/numbers.h"

// The first block is small, since a loop over a run's steps makes an arena for each.
enum { FIRST_BLOCK_BYTES = 960, ARENA_BLOCK_BYTES = 16384, HUGE_PAGE_BYTES = 2 << 20 };

struct sb_arena_block {
    struct sb_arena_block *next;
    int64_t used, capacity;
    alignas(max_align_t) char bytes[];
};

static bool size_of(int64_t count, size_t item_size, int64_t *bytes) {
    if (count >= 0 && !__builtin_mul_overflow(count, item_size, bytes) && *bytes < INT64_MAX / 4)
        return true;
    sb_set_error("out of memory: %lld items of %zu bytes were asked for", (long long)count, item_size);
    return false;
}

void *sb_allocate(int64_t count, size_t item_size) {
    int64_t bytes;
    if (!size_of(count, item_size, &bytes))
        return NULL;
    void *memory;
    bool large = bytes >= HUGE_PAGE_BYTES;
    if (posix_memalign(&memory, large ? HUGE_PAGE_BYTES : SB_ALIGNMENT, (size_t)sb_max(bytes, 1)) != 0) {
        sb_set_error("out of memory: %s more were needed", sb_format_size(bytes, SB_ROUND_UP).text);
        return NULL;
    }
    if (large) // only a wish; with small pages, a strided walk misses the TLB at every row
        madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
    return memset(memory, 0, (size_t)bytes);
}

void sb_free(void *memory) {
    free(memory);
}

// Grows an array on the heap, or in the arena if there is one.
static bool reserve(sb_arena *arena, void *items_address, int64_t *capacity, int64_t needed, size_t item_size) {
    if (needed <= *capacity)
        return true;
    int64_t larger = sb_max(needed, sb_max(8, 2 * *capacity));
    void *items = arena ? sb_arena_allocate(arena, larger, item_size) : sb_allocate(larger, item_size);
    if (!items)
        return false;
    void *old;
    memcpy(&old, items_address, sizeof old);
    if (old)
        memcpy(items, old, (size_t)*capacity * item_size);
    if (!arena)
        sb_free(old);
    memcpy(items_address, &items, sizeof items);
    *capacity = larger;
    return true;
}

bool sb_reserve(void *items_address, int64_t *capacity, int64_t needed, size_t item_size) {
    return reserve(NULL, items_address, capacity, needed, item_size);
}

bool sb_arena_reserve(sb_arena *arena, void *items_address, int64_t *capacity, int64_t needed, size_t item_size) {
    return reserve(arena, items_address, capacity, needed, item_size);
}

static void *take(sb_arena *arena, int64_t wanted) {
    int64_t bytes = sb_round_up(wanted + GAP_BYTES, alignof(max_align_t));
    struct sb_arena_block *block = arena->blocks;
    if (!block || block->capacity - block->used < bytes) {
        int64_t capacity = sb_max(bytes, block ? ARENA_BLOCK_BYTES : FIRST_BLOCK_BYTES);
        block = sb_allocate((int64_t)sizeof *block + capacity, 1);
        if (!block)
            return NULL;
        block->capacity = capacity;
        block->next = arena->blocks;
        arena->blocks = block;
    }
    char *item = block->bytes + block->used;
    block->used += bytes;
    ASAN_POISON_MEMORY_REGION(item + wanted, (size_t)(bytes - wanted));
    return item;
}

void *sb_arena_allocate(sb_arena *arena, int64_t count, size_t item_size) {
    int64_t bytes;
    void *memory = size_of(count, item_size, &bytes) ? take(arena, bytes) : NULL;
    arena->failed |= !memory;
    return memory;
}

const char *sb_arena_format(sb_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = sb_arena_allocate(arena, length < 0 ? -1 : (int64_t)length + 1, 1);
    if (!text)
        return "";
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

const char *sb_arena_copy(sb_arena *arena, const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = sb_arena_allocate(arena, (int64_t)size, 1);
    return copy ? memcpy(copy, text, size) : "";
}

sb_status sb_arena_status(const sb_arena *arena) {
    return arena->failed ? SB_FAIL_MEMORY() : SB_OK;
}

void sb_arena_release(sb_arena *arena) {
    while (arena->blocks) {
        struct sb_arena_block *next = arena->blocks->next;
        sb_free(arena->blocks);
        arena->blocks = next;
    }
    arena->failed = false;
}
