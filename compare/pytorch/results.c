#include "compare/pytorch/results.h"

typedef struct {
    sb_results list;
    sb_hash_index subjects, pairs;
} result_set;

static uint64_t key_of(const sb_result *result) {
    return sb_hash_append(result->subject, result->value);
}

static sb_status index_set(sb_arena *arena, result_set *set) {
    SB_TRY(sb_hash_index_make(arena, set->list.count, &set->subjects));
    SB_TRY(sb_hash_index_make(arena, set->list.count, &set->pairs));
    for (int64_t i = 0; i < set->list.count; i++) {
        sb_hash_index_put(&set->subjects, set->list.items[i].subject, i);
        sb_hash_index_put(&set->pairs, key_of(&set->list.items[i]), i);
    }
    return SB_OK;
}

sb_status sb_tally_lists(const sb_results lists[2], int64_t step, sb_arena *arena, sb_result_tally *tally) {
    result_set set[2] = {{lists[0]}, {lists[1]}};
    if (lists[0].count == 0 && lists[1].count == 0)
        return SB_OK;
    for (int side = 0; side < 2; side++)
        SB_TRY(index_set(arena, &set[side]));
    for (int side = 0; side < 2; side++)
        tally->first_unmatched[side] = tally->unmatched[side] > 0 ? tally->first_unmatched[side] : step;
    sb_hash_index lacking; // the second run's results that the first has not, by subject
    SB_TRY(sb_hash_index_make(arena, set[1].list.count, &lacking));
    for (int64_t i = set[1].list.count - 1; i >= 0; i--) {
        const sb_result *result = &set[1].list.items[i];
        if (sb_hash_index_get(&set[0].pairs, key_of(result)) < 0) {
            sb_hash_index_put(&lacking, result->subject, i);
            tally->unmatched[1] += sb_hash_index_get(&set[0].subjects, result->subject) < 0;
        }
    }
    for (const sb_result *result = set[0].list.items; result < set[0].list.items + set[0].list.count; result++) {
        int64_t rival = sb_hash_index_get(&lacking, result->subject);
        if (sb_hash_index_get(&set[1].pairs, key_of(result)) >= 0) {
            tally->compared++;
        } else if (rival < 0) {
            tally->unmatched[0]++;
        } else if (tally->step < 0) {
            tally->step = step;
            tally->goal = (sb_goal){true, {result->value, set[1].list.items[rival].value}};
        }
    }
    return SB_OK;
}

sb_status sb_tally_results(const sb_pair *pair, int64_t step, sb_arena *arena, sb_result_tally *tally) {
    if (tally->step >= 0)
        return SB_OK;
    sb_results lists[2];
    for (int side = 0; side < 2; side++)
        SB_TRY(sb_run_read_results(pair->run[side], step - pair->offset[side], arena, &lists[side]));
    return sb_tally_lists(lists, step, arena, tally);
}
