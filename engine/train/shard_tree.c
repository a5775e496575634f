#include "engine/train/shard_tree.h"

#include "base/integers.h"

int64_t sb_left_subtree(int64_t count) {
    int64_t left = 1;
    while (2 * left < count)
        left *= 2;
    return left;
}

int sb_tree_depth(int64_t count) {
    int depth = 0;
    while (count >> depth > 0)
        depth++;
    return depth;
}

static sb_shards share(sb_shards tree, int64_t ranks, int64_t rank, int64_t most) {
    int64_t left = sb_left_subtree(tree.count), right = tree.count - left;
    if (ranks == 1 || sb_divide_up(left, most) + sb_divide_up(right, most) > ranks) {
        int64_t start = sb_part_start(tree.count, ranks, rank);
        return (sb_shards){tree.first + start, sb_part_start(tree.count, ranks, rank + 1) - start};
    }
    int64_t on_left = sb_min(left, ranks - sb_divide_up(right, most));
    return rank < on_left ? share((sb_shards){tree.first, left}, on_left, rank, most)
                          : share((sb_shards){tree.first + left, right}, ranks - on_left, rank - on_left, most);
}

sb_shards sb_shards_of_rank(int64_t total, int ranks, int rank) {
    if (rank >= total)
        return (sb_shards){total, 0};
    return share((sb_shards){0, total}, sb_min(ranks, total), rank, sb_divide_up(total, ranks));
}

static int list_within(sb_shards tree, sb_shards run, sb_shards *subtrees) {
    int64_t shared = sb_min(tree.first + tree.count, run.first + run.count) - sb_max(tree.first, run.first);
    if (shared <= 0)
        return 0;
    if (shared == tree.count) {
        *subtrees = tree;
        return 1;
    }
    int64_t left = sb_left_subtree(tree.count);
    int count = list_within((sb_shards){tree.first, left}, run, subtrees);
    return count + list_within((sb_shards){tree.first + left, tree.count - left}, run, subtrees + count);
}

int sb_list_subtrees(int64_t total, sb_shards run, sb_shards subtrees[SB_MOST_SUBTREES]) {
    return list_within((sb_shards){0, total}, run, subtrees);
}
