// AVX-512 F and DQ. Include base/vector/vector.h instead.
#pragma once

#define SB_LANES 16
#define SB_TILE_VECTORS 4

#include "base/vector/wide.h"
#include "base/vector/x86_transpose.h"

static inline sb_floats sb_splat(float value) {
    return _mm512_set1_ps(value);
}

static inline sb_floats sb_load_first(const float *from, int64_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

static inline void sb_store_first(float *to, sb_floats value, int64_t count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), value);
}

static inline sb_floats sb_fma(sb_floats a, sb_floats b, sb_floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

static inline sb_floats sb_sqrt(sb_floats value) {
    return _mm512_sqrt_ps(value);
}

static inline sb_longs sb_multiply_pairs(sb_words words) {
    return (sb_longs)_mm512_mul_epu32((__m512i)words, _mm512_srli_epi64((__m512i)words, 32));
}

static inline sb_doubles sb_load_widened(const float *from) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
}

static inline sb_doubles sb_fma_doubles(sb_doubles a, sb_doubles b, sb_doubles c) {
    return _mm512_fmadd_pd(a, b, c);
}
