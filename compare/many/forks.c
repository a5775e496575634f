// Agreement is not transitive, so every pair is compared. That stays quick because a comparison starts only where the
// runs' digests, or their evaluations, first differ, and stops at its root.
#include "compare/many/forks.h"

#include <math.h>

#include "base/hash_index.h"
#include "base/integers.h"
#include "compare/align.h"

// What the run digest leaves out: for each step that has metrics or results, a hash of them.
typedef struct {
    struct {
        int64_t step;
        uint64_t hash;
    } * items;
    int64_t count, capacity;
} evaluations;

typedef struct {
    evaluations evaluations;
    int parent;     // a run from whose checkpoint it goes on,
    int64_t offset; // after so many steps; or 0
} contender;

static sb_status add_evaluation(sb_arena *arena, evaluations *list, int64_t step, uint64_t subject, uint64_t value) {
    if (list->count == 0 || list->items[list->count - 1].step != step) {
        if (!sb_arena_reserve(arena, &list->items, &list->capacity, list->count + 1, sizeof *list->items))
            return SB_NO_MEMORY;
        list->items[list->count++].step = step;
    }
    uint64_t *hash = &list->items[list->count - 1].hash;
    *hash = sb_hash_append(sb_hash_append(*hash, subject), value);
    return SB_OK;
}

static sb_status list_results(sb_arena *arena, sb_run *run, evaluations *list) {
    for (int64_t step = 0; step <= run->steps; step++) {
        sb_arena scratch = {0};
        sb_results results;
        sb_status status = sb_run_read_results(run, step, &scratch, &results);
        for (int64_t i = 0; status == SB_OK && i < results.count; i++)
            status = add_evaluation(arena, list, step, results.items[i].subject, results.items[i].value);
        sb_arena_release(&scratch);
        SB_TRY(status);
    }
    return SB_OK;
}

static sb_status list_evaluations(sb_arena *arena, sb_run *run, evaluations *list) {
    if (sb_is_pytorch(&run->header)) // whose results decide in their place
        return list_results(arena, run, list);
    for (const sb_metric_record *metric = run->metrics; metric < run->metrics + run->metric_count; metric++) {
        uint64_t subject = sb_hash_text(0, metric->name, strlen(metric->name));
        subject = sb_hash_text(subject, metric->subject, strlen(metric->subject));
        SB_TRY(add_evaluation(arena, list, metric->step, subject, sb_canonical_bits(metric->value)));
    }
    return SB_OK;
}

static int64_t first_other_evaluation(const evaluations *a, const evaluations *b) {
    for (int64_t i = 0, j = 0; i < a->count && j < b->count;) {
        int64_t left = a->items[i].step, right = b->items[j].step;
        if (left == right && a->items[i].hash != b->items[j].hash)
            return left;
        i += left <= right;
        j += left >= right;
    }
    return INT64_MAX;
}

// The reader has checked the chains, so equal links stand for equal steps up to there. Logs have none.
static sb_status count_equal_steps(sb_run *a, sb_run *b, int64_t *equal) {
    *equal = 0;
    for (int64_t most = sb_min(a->steps, b->steps); *equal < most;) {
        int64_t step = *equal + (most - *equal) / 2;
        sb_arena arena = {0};
        sb_step_record record[2];
        sb_status status = sb_read_steps((sb_run *[]){a, b}, step, &arena, record);
        sb_arena_release(&arena);
        SB_TRY(status);
        if (memcmp(&record[0].chain, &record[1].chain, sizeof(sb_digest)) == 0)
            *equal = step + 1;
        else
            most = step;
    }
    return SB_OK;
}

// A run that stopped early would hide later causes, and a gap that leaves the noise band. Logs have no steps here.
static int64_t merit_of(const sb_verdict *verdict) {
    enum { DIFFERENCE_BITS = 16, STEP_BITS = 40 };
    const sb_finding *root = verdict->findings;
    int64_t detail = 4 * (root->op != NULL) + 2 * !isnan(root->size) + root->should_repeat;
    int64_t end = sb_min(verdict->asked_end, ((int64_t)1 << STEP_BITS) - 1);
    for (int side = 0; side < 2; side++)
        end = sb_min(end, verdict->offset[side] + verdict->run[side]->steps);
    return (((detail << STEP_BITS) + end) << DIFFERENCE_BITS) - verdict->differences.count;
}

static sb_fork fork_at_root(const sb_verdict *verdict, int side) {
    const sb_finding *root = verdict->findings;
    if (verdict->finding_count == 0)
        return (sb_fork){.overlap = verdict->steps_compared > 0};
    return (sb_fork){.exists = true,
                     .overlap = true,
                     .step = root->step,
                     .phase = root->phase,
                     .mine = root->time[side],
                     .theirs = root->time[!side],
                     .should_repeat = root->should_repeat,
                     .merit = merit_of(verdict)};
}

typedef struct {
    sb_run *const *runs;
    int64_t first, end;
    contender *contenders;
    sb_forks *forks;
    bool *lined_up; // by pair: one of the two was found to go on from the other
} search;

static sb_status probe(search *self, const int pair[2], sb_verdict *verdict) {
    sb_run *a = self->runs[pair[0]], *b = self->runs[pair[1]];
    int64_t equal;
    SB_TRY(count_equal_steps(a, b, &equal));
    equal = sb_min(
        equal, first_other_evaluation(&self->contenders[pair[0]].evaluations, &self->contenders[pair[1]].evaluations));
    // From the step before, which a result belongs to, and which leaves runs that never part a step to end on.
    SB_TRY(sb_compare_to_root(a, b, sb_max(self->first, sb_min(equal, self->end) - 1), self->end, verdict));

    self->forks->all_identical &= verdict->outcome == SB_IDENTICAL;
    for (int side = 0; side < 2; side++) {
        contender *run = &self->contenders[pair[side]];
        *sb_fork_of(self->forks, pair[side], pair[!side]) = fork_at_root(verdict, side);
        self->lined_up[(int64_t)pair[side] * self->forks->count + pair[!side]] =
            verdict->offset[0] || verdict->offset[1];
        if (verdict->offset[side] > run->offset) {
            run->offset = verdict->offset[side];
            run->parent = pair[!side];
        }
    }
    return SB_OK;
}

static void count_steps_alike(const search *self) {
    sb_forks *forks = self->forks;
    for (int i = 0; i < forks->count; i++)
        for (int run = i, hops = 0; self->contenders[run].offset > 0 && hops < forks->count; hops++) {
            forks->starts[i] += self->contenders[run].offset;
            run = self->contenders[run].parent;
        }
    for (int i = 0; i < forks->count; i++)
        for (int j = 0; j < forks->count; j++)
            sb_fork_of(forks, i, j)->step += sb_min(forks->starts[i], forks->starts[j]);
}

// A resumed run seems to start from other weights than one that never had those of its checkpoint. In truth it parts
// from that one where its parent did, if at all.
static void inherit_forks(const search *self, int run) {
    const sb_forks *forks = self->forks;
    int parent = self->contenders[run].parent;
    for (int other = 0; other < forks->count; other++) {
        if (forks->starts[other] >= forks->starts[run] || self->lined_up[(int64_t)run * forks->count + other])
            continue;
        sb_fork *mine = sb_fork_of(forks, run, other), *theirs = sb_fork_of(forks, other, run);
        *mine = *sb_fork_of(forks, parent, other);
        *theirs = *sb_fork_of(forks, other, parent);
        mine->exists = theirs->exists = mine->exists && mine->step < forks->starts[run];
        mine->should_repeat = theirs->should_repeat = false;
        mine->merit = theirs->merit = INT64_MIN;
    }
}

static sb_status find_forks(search *self, sb_arena *scratch) {
    int count = self->forks->count;
    self->contenders = sb_arena_allocate(scratch, count, sizeof *self->contenders);
    self->lined_up = sb_arena_allocate(scratch, (int64_t)count * count, sizeof *self->lined_up);
    if (!self->contenders || !self->lined_up)
        return SB_NO_MEMORY;
    for (int i = 0; i < count; i++)
        SB_TRY(list_evaluations(scratch, self->runs[i], &self->contenders[i].evaluations));
    for (int i = 0; i < count; i++) {
        for (int j = i + 1; j < count; j++) {
            sb_verdict verdict = {0};
            sb_status status = probe(self, (int[]){i, j}, &verdict);
            sb_verdict_release(&verdict);
            SB_TRY(status);
        }
    }
    count_steps_alike(self);
    for (int i = 0; i < count; i++)
        inherit_forks(self, i);
    return SB_OK;
}

sb_status sb_find_forks(sb_grouping *grouping, int64_t first, int64_t end, sb_forks *forks) {
    int count = grouping->run_count;
    *forks = (sb_forks){count, sb_arena_allocate(&grouping->arena, (int64_t)count * count, sizeof(sb_fork)),
                        sb_arena_allocate(&grouping->arena, count, sizeof(int64_t)), .all_identical = true};
    if (!forks->items || !forks->starts)
        return SB_NO_MEMORY;
    sb_arena scratch = {0};
    sb_status status = find_forks(&(search){grouping->runs, first, end, .forks = forks}, &scratch);
    sb_arena_release(&scratch);
    return status;
}
