// How ranks share the tree of shards.
#include "base/integers.h"
#include "engine/train/shard_tree.h"
#include "tests/c/support.h"

// By arithmetic alone: a subtree starts on a multiple of its width, and is that wide unless it is the last.
static bool is_subtree(int64_t total, sb_shards run) {
    int64_t width = 1;
    while (width < run.count)
        width *= 2;
    return run.first % width == 0 && (run.count == width || run.first + run.count == total);
}

static void check_sharing(int64_t total, int ranks) {
    int64_t next = 0;
    for (int rank = 0; rank < ranks; rank++) {
        sb_shards run = sb_shards_of_rank(total, ranks, rank), subtrees[SB_MOST_SUBTREES];
        assert_in_range(run.count, rank < total, sb_divide_up(total, ranks));
        int count = sb_list_subtrees(total, run, subtrees);
        assert_in_range(count, run.count > 0, SB_MOST_SUBTREES);
        for (int i = 0; i < count; next += subtrees[i++].count) {
            assert_int_equal(subtrees[i].first, next);
            assert_true(is_subtree(total, subtrees[i]));
            assert_false(i > 0 && is_subtree(total, (sb_shards){subtrees[i - 1].first,
                                                                subtrees[i - 1].count + subtrees[i].count}));
        }
        assert_int_equal(next, run.first + run.count);
    }
    assert_int_equal(next, total);
}

static void each_shard_goes_to_one_rank_in_whole_subtrees_and_none_has_more_than_it_must(void **state) {
    (void)state;
    for (int64_t total = 1; total <= 70; total++)
        for (int ranks = 1; ranks <= 72; ranks++)
            check_sharing(total, ranks);
    for (int ranks = 1; ranks <= 64; ranks++) {
        check_sharing(4095, ranks);
        check_sharing(4096, ranks);
    }
}

static void a_rank_has_one_subtree_if_its_share_is_a_power_of_two(void **state) {
    (void)state;
    for (int64_t total = 1; total <= 130; total++) {
        for (int ranks = 1; ranks <= total; ranks++) {
            int64_t most = sb_divide_up(total, ranks);
            sb_shards subtrees[SB_MOST_SUBTREES];
            for (int rank = 0; (most & (most - 1)) == 0 && rank < ranks; rank++)
                assert_int_equal(sb_list_subtrees(total, sb_shards_of_rank(total, ranks, rank), subtrees), 1);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_shard_goes_to_one_rank_in_whole_subtrees_and_none_has_more_than_it_must),
        cmocka_unit_test(a_rank_has_one_subtree_if_its_share_is_a_power_of_two),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
