// The 8 by 8 transpose of AVX2 and AVX-512. Include base/vector/vector.h instead.
#pragma once

#include <immintrin.h>
#include <stdint.h>

#define SB_TRANSPOSE 8

// Four columns of eight rows. Loading halves straight into place saves the shuffles that cross them.
static inline void sb_transpose_four(const float *const *rows, int column, float *to, int64_t stride) {
    __m256 r0 = _mm256_set_m128(_mm_loadu_ps(rows[4] + column), _mm_loadu_ps(rows[0] + column));
    __m256 r1 = _mm256_set_m128(_mm_loadu_ps(rows[5] + column), _mm_loadu_ps(rows[1] + column));
    __m256 r2 = _mm256_set_m128(_mm_loadu_ps(rows[6] + column), _mm_loadu_ps(rows[2] + column));
    __m256 r3 = _mm256_set_m128(_mm_loadu_ps(rows[7] + column), _mm_loadu_ps(rows[3] + column));
    __m256 low01 = _mm256_unpacklo_ps(r0, r1), high01 = _mm256_unpackhi_ps(r0, r1);
    __m256 low23 = _mm256_unpacklo_ps(r2, r3), high23 = _mm256_unpackhi_ps(r2, r3);
    _mm256_storeu_ps(to, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(to + stride, _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_storeu_ps(to + 2 * stride, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(to + 3 * stride, _mm256_shuffle_ps(high01, high23, 0xEE));
}

static inline void sb_transpose(const float *const *rows, float *to, int64_t stride) {
    sb_transpose_four(rows, 0, to, stride);
    sb_transpose_four(rows, 4, to + 4 * stride, stride);
}
