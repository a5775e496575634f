#include "compare/many/division.h"

#include <stdlib.h>

enum { NO_SIDE = -1 };

// Runs go by their place in `runs` here.
typedef struct {
    const sb_forks *forks;
    sb_members runs;
    const sb_fork *earliest;
    bool *parts_here; // by pair
    int *side;
    int side_count;
} divider;

static const sb_fork *fork_between(const divider *self, int a, int b) {
    return sb_fork_of(self->forks, self->runs.items[a], self->runs.items[b]);
}

static bool *parts_here(const divider *self, int a, int b) {
    return &self->parts_here[(int64_t)a * self->runs.count + b];
}

static bool is_in_first_step(const divider *self, int a, int b) {
    return sb_compare_fork_steps(fork_between(self, a, b), self->earliest) == 0;
}

static const sb_fork *find_earliest(const divider *self) {
    const sb_fork *earliest = fork_between(self, 0, 0);
    for (int a = 0; a < self->runs.count; a++)
        for (int b = 0; b < a; b++)
            earliest =
                sb_compare_fork_steps(fork_between(self, a, b), earliest) < 0 ? fork_between(self, a, b) : earliest;
    return earliest->exists ? earliest : NULL;
}

// Which of the pairs that part in the first step count as parting first. Each is tried if the one before finds none.
typedef enum {
    AT_KNOWN_OP,   // a pair of which only the phase is known may well part later in it
    UNFORESTALLED, // runs that take their ops in other orders may disagree on which is first
    ALL,
} strictness;

static bool is_first(const divider *self, int a, int b, strictness rule) {
    const sb_fork *fork = fork_between(self, a, b);
    return is_in_first_step(self, a, b) && (rule > AT_KNOWN_OP || fork->mine.is_known || fork->theirs.is_known) &&
           (rule == ALL || !sb_is_forestalled(self->forks, self->runs, self->runs.items[a], self->runs.items[b]));
}

static void mark_pairs(const divider *self) {
    bool any = false;
    for (strictness rule = AT_KNOWN_OP; !any; rule++)
        for (int a = 0; a < self->runs.count; a++)
            for (int b = 0; b < a; b++)
                any |= *parts_here(self, a, b) = *parts_here(self, b, a) = is_first(self, a, b, rule);
}

static bool parts_from_any(const divider *self, int run) {
    return memchr(parts_here(self, run, 0), true, (size_t)self->runs.count);
}

static bool parts_from_side(const divider *self, int run, int side) {
    for (int other = 0; other < self->runs.count; other++)
        if (self->side[other] == side && *parts_here(self, run, other))
            return true;
    return false;
}

// Each run that parts from any here takes the first side that has none of those. So no two runs of a side part here,
// and of any two sides, some two runs do.
static void take_sides(divider *self) {
    for (int run = 0; run < self->runs.count; run++)
        self->side[run] = NO_SIDE;
    for (int run = 0; run < self->runs.count; run++) {
        if (!parts_from_any(self, run))
            continue;
        int side = 0;
        while (parts_from_side(self, run, side))
            side++;
        self->side[run] = side;
        self->side_count += side == self->side_count;
    }
}

// With the run that it agrees with longest, of those that make up a side.
static const sb_fork *last_fork(const divider *self, int run, int side) {
    const sb_fork *last = NULL;
    for (int other = 0; other < self->runs.count; other++)
        if (self->side[other] == side && parts_from_any(self, other) &&
            (!last || sb_compare_forks(fork_between(self, run, other), last) > 0))
            last = fork_between(self, run, other);
    return last;
}

static bool ever_parts(const divider *self, int run) {
    for (int other = 0; other < self->runs.count; other++)
        if (fork_between(self, run, other)->exists)
            return true;
    return false;
}

// A run that parts from none here, but from some later, must stay in the tree for that to be seen.
static void place_the_rest(divider *self) {
    for (int run = 0; run < self->runs.count; run++) {
        if (self->side[run] != NO_SIDE || !ever_parts(self, run))
            continue;
        int best = 0;
        for (int side = 1; side < self->side_count; side++)
            best = sb_compare_forks(last_fork(self, run, side), last_fork(self, run, best)) > 0 ? side : best;
        self->side[run] = best;
    }
}

// A run without ops on record is one too, if it parts from every other side in this step, and later from its own.
static bool is_witness(const divider *self, int run) {
    for (int side = 0; side < self->side_count && !parts_from_any(self, run); side++) {
        const sb_fork *fork = last_fork(self, run, side);
        if (side != self->side[run] && (sb_compare_fork_steps(fork, self->earliest) != 0 ||
                                        sb_compare_forks(fork, last_fork(self, run, self->side[run])) >= 0))
            return false;
    }
    return true;
}

static sb_members make_room(sb_arena *arena, const divider *self) {
    return (sb_members){sb_arena_allocate(arena, self->runs.count, sizeof(int))};
}

static void add_member(sb_members *members, int run) {
    members->items[members->count++] = run;
}

static int by_witnesses(const void *a, const void *b) {
    const sb_members *left = &((const sb_side *)a)->witnesses, *right = &((const sb_side *)b)->witnesses;
    return left->count != right->count ? right->count - left->count : left->items[0] - right->items[0];
}

static int side_of(const divider *self, const sb_side *side) {
    int run = 0;
    while (self->runs.items[run] != side->witnesses.items[0])
        run++;
    return self->side[run];
}

static void choose_pair(const divider *self, const sb_side *first, sb_side *side) {
    int sides[2] = {side_of(self, first), side_of(self, side)};
    const sb_fork *best = NULL;
    for (int a = 0; a < self->runs.count; a++) {
        for (int b = 0; b < self->runs.count && self->side[a] == sides[0]; b++) {
            const sb_fork *fork = fork_between(self, a, b);
            if (self->side[b] != sides[1] || !*parts_here(self, a, b) || (best && fork->merit <= best->merit))
                continue;
            best = fork;
            side->pair[0] = self->runs.items[a];
            side->pair[1] = self->runs.items[b];
        }
    }
}

static sb_status describe(sb_arena *arena, const divider *self, sb_division *division) {
    *division = (sb_division){self->earliest, sb_arena_allocate(arena, self->side_count, sizeof(sb_side)),
                              self->side_count, make_room(arena, self), make_room(arena, self)};
    if (!division->sides)
        return SB_NO_MEMORY;
    for (int i = 0; i < self->side_count; i++)
        division->sides[i] = (sb_side){make_room(arena, self), make_room(arena, self)};
    SB_TRY(sb_arena_status(arena));
    for (int run = 0; run < self->runs.count; run++) {
        sb_side *side = self->side[run] == NO_SIDE ? NULL : &division->sides[self->side[run]];
        add_member(side ? &side->members : &division->unplaced, self->runs.items[run]);
        add_member(side && is_witness(self, run) ? &side->witnesses : &division->undecided, self->runs.items[run]);
    }
    qsort(division->sides, (size_t)self->side_count, sizeof(sb_side), by_witnesses);
    for (int i = 1; i < self->side_count; i++)
        choose_pair(self, &division->sides[0], &division->sides[i]);
    return SB_OK;
}

sb_status sb_divide(sb_arena *arena, const sb_forks *forks, sb_members runs, sb_division *division) {
    *division = (sb_division){0};
    divider self = {forks, runs};
    if (!(self.earliest = find_earliest(&self)))
        return SB_OK;
    self.parts_here = sb_arena_allocate(arena, (int64_t)runs.count * runs.count, sizeof *self.parts_here);
    self.side = sb_arena_allocate(arena, runs.count, sizeof *self.side);
    if (!self.parts_here || !self.side)
        return SB_NO_MEMORY;
    mark_pairs(&self);
    take_sides(&self);
    place_the_rest(&self);
    return describe(arena, &self, division);
}
