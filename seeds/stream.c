#include "seeds/stream.h"

#include <string.h>

#include "base/numbers.h"
#include "base/sha256.h"

sb_stream sb_stream_open(uint64_t seed, const char *name) {
    sb_digest digest = sb_sha256_of(name, strlen(name));
    sb_philox_block counter;
    for (size_t i = 0; i < 4; i++)
        counter.word[i] = (uint32_t)sb_load_le(digest.bytes + 4 * i, 4);
    sb_philox_block block = sb_philox(seed, counter);
    return (sb_stream){(uint64_t)block.word[1] << 32 | block.word[0]};
}

uint32_t sb_stream_below(sb_stream stream, uint64_t time, uint64_t index, uint32_t bound) {
    sb_philox_block block = sb_stream_block(stream, time, index / 2);
    uint64_t low = block.word[index % 2 * 2], high = block.word[index % 2 * 2 + 1];
    // The top of a 64 by 32 bit product. Rejection would be exact, but would make the number of draws vary.
    return (uint32_t)((high * bound + (low * bound >> 32)) >> 32);
}

void sb_stream_permutation(sb_stream stream, uint64_t time, int32_t *order, int32_t count) {
    for (int32_t i = 0; i < count; i++) { // Fisher and Yates, inside out
        uint32_t j = sb_stream_below(stream, time, (uint64_t)i, (uint32_t)i + 1);
        order[i] = j == (uint32_t)i ? i : order[j];
        order[j] = i;
    }
}
