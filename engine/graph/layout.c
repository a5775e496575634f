// The best layout is NP-hard to find. Temporaries take the lowest gap that fits, in one order after another, until one
// comes close to the most bytes that are alive at once, which no layout can beat.
#include "engine/graph/layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/integers.h"

enum { CLOSE_ENOUGH = 128 }; // one part in so many
// A try looks at every pair of temporaries, so large programs get fewer. They also leave smaller gaps.
enum { MOST_RETRIES = 32, PAIRS_FOR_RETRIES = 1 << 24 };

typedef struct {
    sb_temporary temporary;
    int64_t number;
    int64_t key[2]; // lower ones are placed first
} entry;

// The first also reuses the memory that is most likely to be in cache.
typedef enum { EARLIEST, LARGEST } order;

static int by_key(const void *left, const void *right) {
    const entry *a = left, *b = right;
    for (int i = 0; i < SB_COUNT(a->key); i++)
        if (a->key[i] != b->key[i])
            return a->key[i] < b->key[i] ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static void sort(const sb_temporary *temporaries, int64_t count, order how, entry *entries) {
    for (int64_t i = 0; i < count; i++) {
        sb_temporary each = temporaries[i];
        entries[i] = how == EARLIEST ? (entry){each, i, {each.first_op}}
                                     : (entry){each, i, {-each.bytes, each.first_op - each.last_op}};
    }
    qsort(entries, (size_t)count, sizeof *entries, by_key);
}

// The first that stuck out above the peak gets first choice in the next try.
static void promote(entry *entries, int64_t peak) {
    entry *culprit = entries;
    while (culprit->temporary.offset + culprit->temporary.bytes <= peak)
        culprit++;
    entry moved = *culprit;
    memmove(entries + 1, entries, (size_t)(culprit - entries) * sizeof *entries);
    entries[0] = moved;
}

// `placed` is kept in the order of the offsets.
static void place(sb_temporary *next, sb_temporary *placed, int64_t count) {
    next->offset = 0;
    for (int64_t i = 0; i < count && placed[i].offset - next->offset < next->bytes; i++)
        if (placed[i].first_op <= next->last_op && next->first_op <= placed[i].last_op)
            next->offset = sb_max(next->offset, placed[i].offset + placed[i].bytes);
    int64_t at = count;
    while (at > 0 && placed[at - 1].offset > next->offset)
        at--;
    memmove(placed + at + 1, placed + at, (size_t)(count - at) * sizeof *placed);
    placed[at] = *next;
}

static int64_t place_all(entry *entries, int64_t count, sb_temporary *placed) {
    int64_t end = 0;
    for (int64_t i = 0; i < count; i++) {
        sb_temporary *next = &entries[i].temporary;
        place(next, placed, i);
        end = sb_max(end, next->offset + next->bytes);
    }
    return end;
}

static sb_status find_peak(sb_arena *arena, const sb_temporary *temporaries, int64_t count, int64_t *peak) {
    int64_t ops = 0;
    for (int64_t i = 0; i < count; i++)
        ops = sb_max(ops, temporaries[i].first_op + 1);
    int64_t *change = sb_arena_allocate(arena, ops + 1, sizeof *change);
    if (!change)
        return SB_NO_MEMORY;
    for (const sb_temporary *each = temporaries; each < temporaries + count; each++) {
        change[each->first_op] += each->bytes;
        change[sb_min(each->last_op, ops - 1) + 1] -= each->bytes;
    }
    *peak = 0;
    for (int64_t op = 0, alive = 0; op < ops; op++) {
        alive += change[op];
        *peak = sb_max(*peak, alive);
    }
    return SB_OK;
}

static sb_status try_orders(sb_arena *arena, sb_temporary *temporaries, int64_t count, int64_t *bytes) {
    int64_t peak;
    SB_TRY(find_peak(arena, temporaries, count, &peak));
    entry *entries = sb_arena_allocate(arena, count, sizeof *entries);
    sb_temporary *placed = sb_arena_allocate(arena, count, sizeof *placed);
    if (!entries || !placed)
        return SB_NO_MEMORY;
    *bytes = INT64_MAX;
    int64_t last = LARGEST + sb_min(MOST_RETRIES, PAIRS_FOR_RETRIES / sb_max(count * count, 1));
    for (int64_t try = EARLIEST; try <= last && *bytes - peak > peak / CLOSE_ENOUGH; try++) {
        if (try <= LARGEST)
            sort(temporaries, count, (order)try, entries);
        else
            promote(entries, peak);
        int64_t end = place_all(entries, count, placed);
        for (int64_t i = 0; end < *bytes && i < count; i++)
            temporaries[entries[i].number].offset = entries[i].temporary.offset;
        *bytes = sb_min(*bytes, end);
    }
    return SB_OK;
}

// The first of a line of temporaries that overwrite each other.
static int64_t founder_of(const sb_temporary *temporaries, int64_t number) {
    for (;;) {
        int64_t earlier = temporaries[number].overwrites - SB_REGION_COUNT;
        if (earlier < 0 || temporaries[earlier].last_op != temporaries[number].first_op)
            return number;
        number = earlier;
    }
}

// Each such line is laid out as one temporary.
static sb_status lay_out_lines(sb_arena *arena, sb_temporary *temporaries, int64_t count, int64_t *bytes) {
    sb_temporary *lines = sb_arena_allocate(arena, count, sizeof *lines);
    int64_t *line_of = sb_arena_allocate(arena, count, sizeof *line_of), line_count = 0;
    if (!lines || !line_of)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        if (founder_of(temporaries, i) != i)
            continue;
        line_of[i] = line_count;
        lines[line_count++] = temporaries[i];
    }
    for (int64_t i = 0; i < count; i++) {
        line_of[i] = line_of[founder_of(temporaries, i)];
        lines[line_of[i]].last_op = sb_max(lines[line_of[i]].last_op, temporaries[i].last_op);
    }
    SB_TRY(try_orders(arena, lines, line_count, bytes));
    for (int64_t i = 0; i < count; i++)
        temporaries[i].offset = lines[line_of[i]].offset;
    return SB_OK;
}

sb_status sb_lay_out(sb_temporary *temporaries, int64_t count, int64_t *bytes) {
    *bytes = 0;
    sb_arena arena = {0};
    sb_status status = count > 0 ? lay_out_lines(&arena, temporaries, count, bytes) : SB_OK;
    sb_arena_release(&arena);
    return status;
}
