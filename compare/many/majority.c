#include "compare/many/majority.h"

#include <sys/stat.h>

static bool is_same_file(const sb_run *a, const sb_run *b) {
    struct stat left, right;
    return stat(a->path, &left) == 0 && stat(b->path, &right) == 0 && left.st_dev == right.st_dev &&
           left.st_ino == right.st_ino;
}

static bool has_vote(const sb_grouping *grouping, sb_members members, int index) {
    for (int earlier = 0; earlier < index; earlier++)
        if (is_same_file(grouping->runs[members.items[earlier]], grouping->runs[members.items[index]]))
            return false;
    return true;
}

static int count_votes(const sb_grouping *grouping, sb_members members) {
    int votes = 0;
    for (int i = 0; i < members.count; i++)
        votes += has_vote(grouping, members, i);
    return votes;
}

// Two logs may each part from a third, and have no value in common.
static bool any_two_agree(const sb_grouping *grouping, const sb_forks *forks, sb_members members) {
    for (const int *a = members.items; a < members.items + members.count; a++)
        for (const int *b = members.items; b < a; b++)
            if (sb_fork_of(forks, *a, *b)->overlap && !is_same_file(grouping->runs[*a], grouping->runs[*b]))
                return true;
    return false;
}

int sb_find_odd_one_out(const sb_grouping *grouping, const sb_forks *forks) {
    if (grouping->split_count != 1 || grouping->splits[0]->branch_count != 2)
        return -1;
    const sb_branch *branches = grouping->splits[0]->branches;
    for (int side = 0; side < 2; side++)
        if (count_votes(grouping, branches[side].members) == 1 &&
            any_two_agree(grouping, forks, branches[!side].members))
            return branches[side].members.items[0];
    return -1;
}

void sb_judge_by_twins(sb_grouping *grouping, const sb_forks *forks) {
    int odd = grouping->odd_one_out, twins = 0;
    if (odd < 0)
        return;
    const sb_branch *branches = grouping->splits[0]->branches;
    sb_members others = branches[branches[0].members.items[0] == odd].members;
    for (int i = 0; i < others.count; i++)
        twins += sb_fork_of(forks, odd, others.items[i])->should_repeat && has_vote(grouping, others, i);
    sb_verdict *verdict = branches[1].verdict;
    sb_finding *root = verdict->findings;
    if (twins < 2 || !root->should_repeat)
        return;

    const char *path = grouping->runs[odd]->path;
    if (root->cause == SB_CAUSE_HARDWARE) {
        root->confidence = root->op ? SB_HIGH : SB_MEDIUM;
        root->reason =
            sb_arena_format(&grouping->arena, "%s departs from exact mode, in which %d other runs agree", path, twins);
        root->advice =
            sb_arena_format(&grouping->arena,
                            "run 'samebits doctor' on the machine of %s, and repeat the run there: other bits "
                            "again point to faulty memory or a faulty processor; the same bits, to a bug "
                            "that these files would help us find",
                            path);
        return;
    }
    root->cause = SB_CAUSE_HARDWARE;
    root->confidence = twins > 2 ? SB_MEDIUM : SB_LOW;
    root->reason = sb_arena_format(&grouping->arena,
                                   "%s departs from %d runs that have its settings and agree with each other, in an op "
                                   "that is not known to race",
                                   path, twins);
    root->advice =
        sb_arena_format(&grouping->arena,
                        "test the memory and the processor that made %s, and repeat the run on other machines: "
                        "if it goes astray there too, this is a rare race",
                        path);
}
