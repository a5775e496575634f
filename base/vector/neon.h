// NEON on 64-bit Arm. Include base/vector/vector.h instead.
#pragma once

#include <arm_neon.h>

#define SB_LANES 4
#define SB_TILE_VECTORS 4
#define SB_TRANSPOSE 4

#include "base/vector/wide.h"

static inline sb_floats sb_splat(float value) {
    return vdupq_n_f32(value);
}

static inline sb_floats sb_load_first(const float *from, int64_t count) {
    if (count == SB_LANES)
        return sb_load(from);
    float lanes[SB_LANES] = {0};
    memcpy(lanes, from, (size_t)(count & 3) * sizeof(float));
    return sb_load(lanes);
}

static inline void sb_store_first(float *to, sb_floats value, int64_t count) {
    if (count == SB_LANES)
        sb_store(to, value);
    else
        memcpy(to, &value, (size_t)(count & 3) * sizeof(float));
}

static inline sb_floats sb_fma(sb_floats a, sb_floats b, sb_floats c) {
    return vfmaq_f32(c, a, b);
}

static inline sb_floats sb_sqrt(sb_floats value) {
    return vsqrtq_f32(value);
}

static inline void sb_transpose(const float *const *rows, float *to, int64_t stride) {
    float32x4x2_t top = vtrnq_f32(sb_load(rows[0]), sb_load(rows[1]));
    float32x4x2_t bottom = vtrnq_f32(sb_load(rows[2]), sb_load(rows[3]));
    for (int i = 0; i < 2; i++) {
        sb_store(to + i * stride, vcombine_f32(vget_low_f32(top.val[i]), vget_low_f32(bottom.val[i])));
        sb_store(to + (i + 2) * stride, vcombine_f32(vget_high_f32(top.val[i]), vget_high_f32(bottom.val[i])));
    }
}

static inline sb_longs sb_multiply_pairs(sb_words words) {
    return (sb_longs)vmull_u32(vmovn_u64((uint64x2_t)words), vshrn_n_u64((uint64x2_t)words, 32));
}

static inline sb_doubles sb_load_widened(const float *from) {
    return vcvt_f64_f32(vld1_f32(from));
}

static inline sb_doubles sb_fma_doubles(sb_doubles a, sb_doubles b, sb_doubles c) {
    return vfmaq_f64(c, a, b);
}
