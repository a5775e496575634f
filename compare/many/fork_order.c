#include "compare/many/forks.h"

static int order_of(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int compare_times(const sb_op_time *a, const sb_op_time *b) {
    return a->step != b->step     ? order_of(a->step, b->step)
           : a->lane != b->lane   ? order_of(a->lane, b->lane)
           : a->index != b->index ? order_of(a->index, b->index)
                                  : order_of(b->is_ahead, a->is_ahead);
}

int sb_compare_fork_steps(const sb_fork *a, const sb_fork *b) {
    if (!a->exists || !b->exists)
        return order_of(b->exists, a->exists);
    return a->step != b->step ? order_of(a->step, b->step)
                              : order_of(a->phase == SB_PHASE_EVALUATION, b->phase == SB_PHASE_EVALUATION);
}

int sb_compare_forks(const sb_fork *a, const sb_fork *b) {
    int order = sb_compare_fork_steps(a, b);
    if (order != 0 || !a->exists)
        return order;
    return a->mine.is_known && b->mine.is_known ? compare_times(&a->mine, &b->mine) : order_of(a->phase, b->phase);
}

// An op that the other run lacks has no time there. But two runs that lack the same op agree with each other up to it.
static bool lack_same_op(const sb_fork *a, const sb_fork *b) {
    return a->exists && b->exists && a->mine.is_known && b->mine.is_known && !a->theirs.is_known &&
           !b->theirs.is_known && sb_compare_forks(a, b) == 0;
}

bool sb_is_forestalled(const sb_forks *forks, sb_members runs, int a, int b) {
    for (const int *third = runs.items; third < runs.items + runs.count; third++)
        if (sb_compare_forks(sb_fork_of(forks, a, *third), sb_fork_of(forks, a, b)) < 0 ||
            sb_compare_forks(sb_fork_of(forks, b, *third), sb_fork_of(forks, b, a)) < 0 ||
            lack_same_op(sb_fork_of(forks, *third, a), sb_fork_of(forks, *third, b)))
            return true;
    return false;
}
