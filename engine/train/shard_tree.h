// The tree in which the shards' gradients are added, and how ranks share it.
#pragma once

#include <stdint.h>

typedef struct {
    int64_t first, count;
} sb_shards;

// Of the tree over that many shards: the largest power of two that leaves some.
int64_t sb_left_subtree(int64_t count);
// The sums that are held at once while such a tree is added up from the left.
int sb_tree_depth(int64_t count);

// A rank's run of shards; rank 0's begins with shard 0. None has more than it must, and within that, runs are whole
// subtrees where they can be, since each subtree of a rank is one more gradient to send. Ranks beyond `total` get none.
sb_shards sb_shards_of_rank(int64_t total, int ranks, int rank);

enum { SB_MOST_SUBTREES = 2 * 12 }; // in a run among the most shards that a config allows

// The largest subtrees that make up a run, in order. Returns how many.
int sb_list_subtrees(int64_t total, sb_shards run, sb_shards subtrees[SB_MOST_SUBTREES]);
