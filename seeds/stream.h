// Named random streams. A value is a pure function of (seed, name, step or epoch, index): nothing has state, so any
// thread may draw any value at any time, and one more draw somewhere shifts no other.
#pragma once

#include "base/error.h"
#include "seeds/philox.h"

typedef struct {
    uint64_t key;
} sb_stream;

sb_stream sb_stream_open(uint64_t seed, const char *name);

// Words 4 * block to 4 * block + 3 of the stream at `time`, which is a step or an epoch.
SB_INLINE sb_philox_block sb_stream_block(sb_stream stream, uint64_t time, uint64_t block) {
    sb_philox_block counter = {{(uint32_t)block, (uint32_t)(block >> 32), (uint32_t)time, (uint32_t)(time >> 32)}};
    return sb_philox(stream.key, counter);
}

SB_INLINE uint32_t sb_stream_word(sb_stream stream, uint64_t time, uint64_t index) {
    return sb_stream_block(stream, time, index / 4).word[index % 4];
}

// A multiple of 2^-24 in [0, 1). Nothing rounds.
SB_INLINE float sb_unit_from_word(uint32_t word) {
    return (float)(int32_t)(word >> 8) * 0x1p-24F;
}

// A whole number below `bound`, from words 2 * index and 2 * index + 1. The bias is under bound / 2^64.
uint32_t sb_stream_below(sb_stream stream, uint64_t time, uint64_t index, uint32_t bound);

// Fills `order` with a uniformly drawn permutation of 0 to count - 1.
void sb_stream_permutation(sb_stream stream, uint64_t time, int32_t *order, int32_t count);
