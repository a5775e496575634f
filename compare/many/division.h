// Divides some runs at the first place where any two of them part. Private to compare/many/.
#pragma once

#include "compare/many/forks.h"

typedef struct {
    sb_members members;
    sb_members witnesses; // those of them whose records show that they go this way
    int pair[2];          // a run of the first side, and one of this that parts from it here; unset for the first
} sb_side;

typedef struct {
    const sb_fork *fork; // one of those at that place; NULL if no two of the runs part
    sb_side *sides;      // by their witnesses, the most first
    int side_count;
    sb_members undecided, unplaced; // those that are no witnesses; and those of them that are on no side
} sb_division;

// It lives in the arena.
sb_status sb_divide(sb_arena *arena, const sb_forks *forks, sb_members runs, sb_division *division) SB_MUST_USE;
