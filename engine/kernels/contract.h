// The numbers that fix the order of every sum (docs/numerics.md). Changing one changes the bits, and so the version.
#pragma once

#include <stdint.h>

enum {
    SB_NUMERICS_VERSION = 1,

    // A product's sum is one fma chain up to this length, which covers forward passes: 3 x 3 x 512 is 4608.
    SB_LONGEST_CHAIN = 5120,
    // Longer ones, such as weight gradients, have few outputs. They are cut up to give a GPU enough to do at once.
    SB_SHORTEST_BLOCK = 512,
    SB_MOST_BLOCKS = 256,

    // Other sums go in chunks, each over a warp's worth of lanes.
    SB_REDUCE_LANES = 32,
    SB_REDUCE_CHUNK = 1024,
};

// The length of each block, but maybe the last, of a product's sum of `depth` terms.
static inline int64_t sb_block_length(int64_t depth) {
    if (depth <= SB_LONGEST_CHAIN)
        return SB_LONGEST_CHAIN;
    int64_t length = SB_SHORTEST_BLOCK;
    while (length * SB_MOST_BLOCKS < depth)
        length *= 2;
    return length;
}
