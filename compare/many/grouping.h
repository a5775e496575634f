// The comparison of three or more runs: a tree in which those that agree longest stay together. docs/verdicts.md
// describes the reasoning.
#pragma once

#include "base/page.h"
#include "compare/verdict.h"

// Runs, by their place in the grouping's list, in rising order.
typedef struct {
    int *items;
    int count;
} sb_members;

// What the records say of a setting's part in a split. Settings are listed in this order.
typedef enum {
    SB_CITED,       // evidence for the split's cause
    SB_CITED_LATER, // evidence for a finding behind it
    SB_UNCITED,     // no finding rests on it
    SB_HARMLESS,    // of a kind that reaches no bit, as an output folder
} sb_relevance;
extern const char *const sb_relevance_names[];

typedef struct {
    const char *section, *key; // "config", "data", "run", "environment", "seeds" or "kernels"
    const char **values;       // by branch in a split, and by run in the grouping; NULL where there is none
    sb_relevance relevance;
} sb_setting;

typedef struct {
    sb_setting *items;
    int64_t count, capacity;
} sb_settings;

// The runs that take one way at a split.
typedef struct {
    sb_members members;
    sb_verdict *verdict;   // of a run of the split's first branch against one of this; NULL for the first
    struct sb_split *next; // where these runs part in turn; NULL if they never do
} sb_branch;

typedef struct sb_split {
    const sb_finding *finding; // step, place and cause: the root of the verdict of a branch
    sb_branch *branches;       // two or more, the largest first
    int branch_count;
    // Runs whose records do not show which way they go: they end before the split, or lack what differs there. One that
    // parts from some run later is in the branch that it agrees with longest; the others are in none.
    sb_members undecided;
    sb_settings settings; // equal within each branch, undecided runs aside, and not in all branches
} sb_split;

typedef struct {
    sb_arena arena; // holds everything below but the runs
    sb_run *const *runs;
    int run_count;
    const int64_t *starts; // the step that each run begins with; not 0 if it goes on from a checkpoint of another
    int64_t asked_first, asked_end;     // the range, as it was given
    sb_outcome outcome;                 // identical only if every pair is
    int64_t first_step, steps_compared; // that all the runs have
    bool whole_runs;                    // no range was asked for, or it covers them all
    sb_split **splits;                  // earliest first; the first is the root of the tree
    int split_count;
    sb_members *groups; // the leaves of the tree: no two runs of one part
    int group_count;
    int odd_one_out;         // the one run that parts from all others, while those never part; or -1
    sb_settings differences; // all that is not the same in every run, evidence included
    sb_lines notes, coverage;
} sb_grouping;

// Compares steps `first` to `end` - 1, as sb_compare does. On failure too, the grouping must be released.
sb_status sb_group_runs(sb_run *const *runs, int count, int64_t first, int64_t end, sb_grouping *grouping) SB_MUST_USE;
void sb_grouping_release(sb_grouping *grouping);

// "a.db, b.db and c.db"; of more than `most` runs, the first few and a count.
const char *sb_name_members(sb_arena *arena, const sb_grouping *grouping, sb_members members, int most);
// The answer in one line: "DIVERGED: c.db is the odd one out of 4 runs".
const char *sb_grouping_headline(sb_arena *arena, const sb_grouping *grouping);

// The words that the terminal shows. The first line is the headline.
void sb_grouping_page(const sb_grouping *grouping, sb_page *page);

// Each appends a document that ends with a newline.
sb_status sb_grouping_text(const sb_grouping *grouping, sb_text *out) SB_MUST_USE;
sb_status sb_grouping_json(const sb_grouping *grouping, sb_text *out) SB_MUST_USE;
