// One lane. Include base/vector/vector.h instead.
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/inline.h"

#define SB_LANES 1
#define SB_TILE_VECTORS 2 // vectors in a row of the matrix product's register tile
#define SB_TRANSPOSE 1    // the side of the square that sb_transpose moves

typedef float sb_floats;
typedef uint32_t sb_words;
typedef int sb_mask;

SB_INLINE sb_floats sb_splat(float value) {
    return value;
}

// Loads and stores need no alignment. They go through memcpy because kernels also move int32 tensors with them.
SB_INLINE sb_floats sb_load(const float *from) {
    sb_floats value;
    memcpy(&value, from, sizeof value);
    return value;
}

SB_INLINE void sb_store(float *to, sb_floats value) {
    memcpy(to, &value, sizeof value);
}

// The first `count` lanes, from 1 to SB_LANES. No other memory is touched, and the other lanes load as zero.
SB_INLINE sb_floats sb_load_first(const float *from, int64_t count) {
    (void)count;
    return sb_load(from);
}

SB_INLINE void sb_store_first(float *to, sb_floats value, int64_t count) {
    (void)count;
    sb_store(to, value);
}

// a * b + c, rounded once.
SB_INLINE sb_floats sb_fma(sb_floats a, sb_floats b, sb_floats c) {
    return __builtin_fmaf(a, b, c);
}

SB_INLINE sb_floats sb_sqrt(sb_floats value) {
    return __builtin_sqrtf(value);
}

SB_INLINE sb_floats sb_select(sb_mask mask, sb_floats yes, sb_floats no) {
    return mask ? yes : no;
}

SB_INLINE sb_words sb_bits(sb_floats value) {
    sb_words bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SB_INLINE sb_floats sb_from_bits(sb_words bits) {
    sb_floats value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// to[i * stride + j] = rows[j][i] for i and j below SB_TRANSPOSE.
SB_INLINE void sb_transpose(const float *const *rows, float *to, int64_t stride) {
    (void)stride;
    sb_store(to, sb_load(rows[0]));
}
