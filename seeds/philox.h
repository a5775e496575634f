// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits as a pure function of a key and a counter.
#pragma once

#include <stdint.h>

#include "base/inline.h"

typedef struct {
    uint32_t word[4];
} sb_philox_block;

SB_INLINE sb_philox_block sb_philox(uint64_t key, sb_philox_block counter) {
    uint32_t key0 = (uint32_t)key, key1 = (uint32_t)(key >> 32);
    for (int round = 0; round < 10; round++) {
        uint64_t first = (uint64_t)0xD2511F53U * counter.word[0], second = (uint64_t)0xCD9E8D57U * counter.word[2];
        sb_philox_block next = {{(uint32_t)(second >> 32) ^ counter.word[1] ^ key0, (uint32_t)second,
                                 (uint32_t)(first >> 32) ^ counter.word[3] ^ key1, (uint32_t)first}};
        counter = next;
        key0 += 0x9E3779B9U;
        key1 += 0xBB67AE85U;
    }
    return counter;
}
