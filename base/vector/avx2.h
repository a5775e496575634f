// AVX2 with FMA. Include base/vector/vector.h instead.
#pragma once

#define SB_LANES 8
#define SB_TILE_VECTORS 2

#include "base/vector/wide.h"
#include "base/vector/x86_transpose.h"

static inline sb_floats sb_splat(float value) {
    return _mm256_set1_ps(value);
}

static inline __m256i sb_first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

static inline sb_floats sb_load_first(const float *from, int64_t count) {
    return count == SB_LANES ? sb_load(from) : (sb_floats)_mm256_maskload_ps(from, sb_first_lanes(count));
}

// Masked stores are microcoded on AMD, and slower than storing the pieces.
static inline void sb_store_first(float *to, sb_floats value, int64_t count) {
    if (count == SB_LANES) {
        sb_store(to, value);
        return;
    }
    __m128 rest = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(value, 1);
    }
    if (count & 2) {
        memcpy(to + (count & 4), &rest, 2 * sizeof(float));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1)
        memcpy(to + (count & 6), &rest, sizeof(float));
}

static inline sb_floats sb_fma(sb_floats a, sb_floats b, sb_floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

static inline sb_floats sb_sqrt(sb_floats value) {
    return _mm256_sqrt_ps(value);
}

// The full product of each even lane and the odd lane after it.
static inline sb_longs sb_multiply_pairs(sb_words words) {
    return (sb_longs)_mm256_mul_epu32((__m256i)words, _mm256_shuffle_epi32((__m256i)words, 0xF5));
}

// SB_LANES / 2 floats, as doubles.
static inline sb_doubles sb_load_widened(const float *from) {
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
}

static inline sb_doubles sb_fma_doubles(sb_doubles a, sb_doubles b, sb_doubles c) {
    return _mm256_fmadd_pd(a, b, c);
}
