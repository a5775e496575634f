#include "compare/many/grouping.h"

#include "base/integers.h"
#include "compare/differences.h"
#include "compare/many/majority.h"
#include "compare/many/remarks.h"
#include "compare/many/settings.h"

typedef struct {
    sb_grouping *grouping;
    int64_t first, end;
    int64_t common_end; // of the steps that all the runs have
    sb_forks forks;
    const sb_fork **places; // of the splits
    sb_remarks notes, coverage;
} builder;

// Each run but one is compared in full with one other, for what a fork does not hold: growth, later causes, coverage.
static sb_status compare_in_full(builder *self, const int pair[2], sb_verdict *verdict) {
    sb_grouping *grouping = self->grouping;
    SB_TRY(sb_compare(grouping->runs[pair[0]], grouping->runs[pair[1]], self->first, self->end, verdict));
    int64_t start = sb_min(self->forks.starts[pair[0]], self->forks.starts[pair[1]]);
    grouping->first_step = sb_max(grouping->first_step, start + verdict->first_step);
    self->common_end = sb_min(self->common_end, start + verdict->first_step + verdict->steps_compared);
    grouping->steps_compared = sb_min(grouping->steps_compared, verdict->steps_compared);
    self->forks.all_identical &= verdict->outcome == SB_IDENTICAL; // which thus rests on no shortcut
    grouping->whole_runs &= verdict->whole_runs;
    if (start > 0)
        sb_lines_add(&verdict->arena, &verdict->coverage,
                     sb_arena_format(&verdict->arena,
                                     "between %s and %s, step 0 is step %lld of the run that they go on from",
                                     verdict->run[0]->path, verdict->run[1]->path, (long long)start));
    SB_TRY(sb_arena_status(&verdict->arena));
    SB_TRY(sb_gather_remarks(grouping, &self->notes, &verdict->notes, pair));
    return sb_gather_remarks(grouping, &self->coverage, &verdict->coverage, pair);
}

static int longest_of(const builder *self, sb_members runs) {
    int longest = runs.items[0];
    for (const int *run = runs.items; run < runs.items + runs.count; run++)
        if (self->forks.starts[*run] + sb_run_length(self->grouping->runs[*run]) >
            self->forks.starts[longest] + sb_run_length(self->grouping->runs[longest]))
            longest = *run;
    return longest;
}

static sb_status compare_with_longest(builder *self, sb_members runs, sb_members peers) {
    int longest = longest_of(self, peers);
    for (const int *run = runs.items; run < runs.items + runs.count; run++) {
        sb_verdict verdict = {0};
        sb_status status = *run == longest ? SB_OK : compare_in_full(self, (int[]){longest, *run}, &verdict);
        sb_verdict_release(&verdict);
        SB_TRY(status);
    }
    return SB_OK;
}

// After those that are no later, so a split follows the one that it branches from.
static void list_split(builder *self, sb_split *split, const sb_fork *place) {
    sb_grouping *grouping = self->grouping;
    int at = grouping->split_count++;
    for (; at > 0 && sb_compare_fork_steps(place, self->places[at - 1]) < 0; at--) {
        grouping->splits[at] = grouping->splits[at - 1];
        self->places[at] = self->places[at - 1];
    }
    grouping->splits[at] = split;
    self->places[at] = place;
}

static sb_status explain_branch(builder *self, const sb_side *side, sb_split *split, sb_branch *branch) {
    if (!(branch->verdict = sb_arena_allocate(&self->grouping->arena, 1, sizeof *branch->verdict)))
        return SB_NO_MEMORY;
    SB_TRY(compare_in_full(self, side->pair, branch->verdict));
    if (branch->verdict->finding_count == 0)
        return SB_FAIL(SB_UNSUPPORTED, "%s and %s cannot be lined up with the other runs; compare fewer at a time",
                       branch->verdict->run[0]->path, branch->verdict->run[1]->path);
    if (!split->finding || (!split->finding->op && branch->verdict->findings->op))
        split->finding = branch->verdict->findings;
    return SB_OK;
}

static sb_status grow(builder *self, sb_members runs, sb_split **node) {
    sb_grouping *grouping = self->grouping;
    sb_division division;
    SB_TRY(sb_divide(&grouping->arena, &self->forks, runs, &division));
    if (!division.fork) {
        grouping->groups[grouping->group_count++] = runs;
        return compare_with_longest(self, runs, runs);
    }
    sb_split *split = *node = sb_arena_allocate(&grouping->arena, 1, sizeof *split);
    sb_branch *branches = sb_arena_allocate(&grouping->arena, division.side_count, sizeof *branches);
    if (!split || !branches)
        return SB_NO_MEMORY;
    *split = (sb_split){.branches = branches, .branch_count = division.side_count, .undecided = division.undecided};
    list_split(self, split, division.fork);
    for (int i = 1; i < split->branch_count; i++)
        SB_TRY(explain_branch(self, &division.sides[i], split, &branches[i]));
    SB_TRY(sb_list_separating_settings(grouping, &division, split));
    SB_TRY(compare_with_longest(self, division.unplaced, division.sides[0].members));
    for (int i = 0; i < split->branch_count; i++) {
        branches[i].members = division.sides[i].members;
        SB_TRY(grow(self, branches[i].members, &branches[i].next));
    }
    return SB_OK;
}

sb_status sb_group_runs(sb_run *const *runs, int count, int64_t first, int64_t end, sb_grouping *grouping) {
    *grouping = (sb_grouping){.runs = runs,
                              .run_count = count,
                              .asked_first = first,
                              .asked_end = end,
                              .outcome = SB_INCOMPLETE,
                              .steps_compared = INT64_MAX,
                              .whole_runs = true,
                              .odd_one_out = -1};
    sb_arena *arena = &grouping->arena;
    builder self = {grouping, first, end, .common_end = INT64_MAX,
                    .places = sb_arena_allocate(arena, count, sizeof(sb_fork *))};
    sb_members all = {sb_arena_allocate(arena, count, sizeof(int)), count};
    grouping->splits = sb_arena_allocate(arena, count, sizeof(sb_split *));
    grouping->groups = sb_arena_allocate(arena, count, sizeof(sb_members));
    if (!self.places || !all.items || !grouping->splits || !grouping->groups)
        return SB_NO_MEMORY;
    for (int run = 0; run < count; run++)
        all.items[run] = run;

    sb_split *root = NULL;
    SB_TRY(sb_find_forks(grouping, first, end, &self.forks));
    grouping->starts = self.forks.starts;
    SB_TRY(grow(&self, all, &root));
    if (!sb_is_imported(&runs[0]->header)) // logs skip steps, so theirs stays the least count of any pair
        grouping->steps_compared = sb_max(self.common_end - grouping->first_step, 0);
    grouping->odd_one_out = sb_find_odd_one_out(grouping, &self.forks);
    sb_judge_by_twins(grouping, &self.forks);
    SB_TRY(sb_list_all_differences(grouping));
    sb_state_remarks(grouping, &self.notes, &grouping->notes);
    sb_state_remarks(grouping, &self.coverage, &grouping->coverage);
    SB_TRY(sb_arena_status(arena));
    grouping->outcome = root ? SB_DIVERGED : self.forks.all_identical ? SB_IDENTICAL : SB_INCOMPLETE;
    return SB_OK;
}

void sb_grouping_release(sb_grouping *grouping) {
    for (int i = 0; i < grouping->split_count; i++)
        for (int j = 0; j < grouping->splits[i]->branch_count; j++)
            if (grouping->splits[i]->branches[j].verdict)
                sb_verdict_release(grouping->splits[i]->branches[j].verdict);
    sb_arena_release(&grouping->arena);
}
