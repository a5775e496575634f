// Where each pair of runs parts, and which of two such places comes first. Private to compare/many/.
#pragma once

#include "compare/many/grouping.h"

// The root of one run's verdict against another.
typedef struct {
    bool exists;  // if not, they agree in all that both have
    bool overlap; // they have anything to compare
    int64_t step; // counted as in the run that starts first
    sb_phase phase;
    sb_op_time mine, theirs;
    bool should_repeat;
    int64_t
        merit; // higher for a pair whose verdict says more, covers more steps, and has fewer differences to choose from
} sb_fork;

typedef struct {
    int count;
    sb_fork *items;
    int64_t *starts; // the step that each run begins with; not 0 if it goes on from a checkpoint of another
    bool all_identical;
} sb_forks;

// They live in the grouping's arena.
sb_status sb_find_forks(sb_grouping *grouping, int64_t first, int64_t end, sb_forks *forks) SB_MUST_USE;

static inline sb_fork *sb_fork_of(const sb_forks *forks, int mine, int theirs) {
    return &forks->items[(int64_t)mine * forks->count + theirs];
}

// By step, with an evaluation after its step's training. Negative if `a` is earlier; one that does not exist is last.
int sb_compare_fork_steps(const sb_fork *a, const sb_fork *b);
// Within the step too, as far as the records tell. Both must be forks of the same run.
int sb_compare_forks(const sb_fork *a, const sb_fork *b);
// Whether a third of these runs is seen to part from one of the two before they part from each other.
bool sb_is_forestalled(const sb_forks *forks, sb_members runs, int a, int b);
