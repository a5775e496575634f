// What the vector instruction sets share, by the compilers' vector extensions. Include base/vector/vector.h instead.
#pragma once

#include <stdint.h>
#include <string.h>

typedef float sb_floats __attribute__((vector_size(4 * SB_LANES)));
typedef uint32_t sb_words __attribute__((vector_size(4 * SB_LANES)));
typedef int32_t sb_mask __attribute__((vector_size(4 * SB_LANES)));
// Half as many lanes, for the fingerprint.
typedef double sb_doubles __attribute__((vector_size(4 * SB_LANES)));
typedef uint64_t sb_longs __attribute__((vector_size(4 * SB_LANES)));

static inline sb_floats sb_load(const float *from) {
    sb_floats value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline void sb_store(float *to, sb_floats value) {
    memcpy(to, &value, sizeof value);
}

static inline sb_words sb_load_words(const void *from) {
    sb_words value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline sb_words sb_bits(sb_floats value) {
    return (sb_words)value;
}

static inline sb_floats sb_from_bits(sb_words bits) {
    return (sb_floats)bits;
}

static inline sb_floats sb_select(sb_mask mask, sb_floats yes, sb_floats no) {
    return (sb_floats)((mask & (sb_mask)yes) | (~mask & (sb_mask)no));
}
