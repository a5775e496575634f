// The float32 functions beyond exp and log that are common in networks, on whole vectors and from IEEE operations
// alone. docs/numerics.md gives their errors. NaNs pass through.
#pragma once

#include "engine/math/elementary.h"

SB_INLINE sb_floats sb_abs(sb_floats x) {
    return sb_from_bits(sb_bits(x) & 0x7FFFFFFFU);
}

SB_INLINE sb_floats sb_with_sign_of(sb_floats size, sb_floats x) {
    return sb_from_bits(sb_bits(sb_abs(size)) | (sb_bits(x) & 0x80000000U));
}

// The quotient corrects for the rounding of the sum.
SB_INLINE sb_floats sb_log1p(sb_floats x) {
    sb_floats sum = 1.0F + x;
    return sb_select((sum == 1.0F) | (x == __builtin_inff()), x, sb_log(sum) * (x / (sum - 1.0F)));
}

// Taylor's series to x^9 where subtracting 1 would cancel.
SB_INLINE sb_floats sb_expm1(sb_floats x) {
    sb_floats series = sb_splat(1);
    SB_UNROLL
    for (int n = 9; n > 1; n--)
        series = sb_fma(x * (1.0F / (float)n), series, sb_splat(1));
    return sb_select(sb_abs(x) < 0.6F, x * series, sb_exp(x) - 1.0F);
}

SB_INLINE sb_floats sb_sigmoid(sb_floats x) {
    sb_floats small = sb_exp(-sb_abs(x));
    return sb_select(x > 0.0F, sb_splat(1), small) / (1.0F + small);
}

SB_INLINE sb_floats sb_tanh(sb_floats x) {
    sb_floats size = sb_abs(x), grown = sb_expm1(2.0F * size);
    return sb_with_sign_of(sb_select(size > 10.0F, sb_splat(1), grown / (grown + 2.0F)), x);
}

// exp(factor * x^2), corrected for the rounding of the square. The factor is a negative power of two.
SB_INLINE sb_floats sb_bell(sb_floats x, float factor) {
    sb_floats square = x * x, bell = sb_exp(factor * square);
    return sb_select(square > 256.0F, sb_splat(0), sb_fma(factor * sb_fma(x, x, -square), bell, bell));
}

// erfc(z) exp(z^2), for z from 0 to where erfc underflows: a Chebyshev fit in t = 2 / (2 + z).
SB_INLINE sb_floats sb_scaled_erfc(sb_floats z) {
    sb_floats t = 2.0F / (2.0F + z), u = t - 0.5625F;
    sb_floats series = sb_fma(u, sb_splat(0x1.28a114p-6F), sb_splat(-0x1.f833f8p-5F));
    series = sb_fma(u, series, sb_splat(0x1.86428ap-7F));
    series = sb_fma(u, series, sb_splat(0x1.c56e56p-4F));
    series = sb_fma(u, series, sb_splat(-0x1.02f73ep-4F));
    series = sb_fma(u, series, sb_splat(-0x1.95debcp-3F));
    series = sb_fma(u, series, sb_splat(0x1.96500ap-4F));
    series = sb_fma(u, series, sb_splat(0x1.29fd3cp-1F));
    series = sb_fma(u, series, sb_splat(0x1.846232p-1F));
    return t * sb_fma(u, series, sb_splat(0x1.1ca628p-1F));
}

SB_INLINE sb_floats sb_erfc(sb_floats x) {
    sb_floats tail = sb_bell(x, -1) * sb_scaled_erfc(sb_abs(x));
    return sb_select(x < 0.0F, 2.0F - tail, tail);
}

#define SB_TWO_BY_ROOT_PI 0x1.20dd76p0F

// Taylor's series to x^21 where 1 - erfc would cancel.
SB_INLINE sb_floats sb_erf(sb_floats x) {
    sb_floats square = x * x, series = sb_splat(1);
    SB_UNROLL
    for (int n = 10; n > 0; n--)
        series = sb_fma(square * ((float)(1 - 2 * n) / (float)(n * (2 * n + 1))), series, sb_splat(1));
    return sb_select(square < 1.0F, x * (SB_TWO_BY_ROOT_PI * series), sb_with_sign_of(1.0F - sb_erfc(sb_abs(x)), x));
}

// Winitzki's estimate, good to 2e-3, and then Newton's steps.
SB_INLINE sb_floats sb_erfinv(sb_floats y) {
    sb_floats size = sb_abs(y), w = sb_log((1.0F - size) * (1.0F + size)),
              t = sb_fma(w, sb_splat(0.5F), sb_splat(4.33F));
    sb_floats x = sb_sqrt(sb_abs(sb_sqrt(t * t - w * 6.8F) - t));
    for (int step = 0; step < 3; step++) {
        sb_floats excess = sb_select(size < 0.5F, sb_erf(x) - size, (1.0F - size) - sb_erfc(x));
        x = x - excess / (SB_TWO_BY_ROOT_PI * sb_bell(x, -1));
    }
    // Near 0 the estimate has no correct digit, and the series needs one term.
    x = sb_select(size < 0x1p-12F, size / SB_TWO_BY_ROOT_PI, x);
    return sb_with_sign_of(sb_select(size == 1.0F, sb_splat(__builtin_inff()), x), y);
}

// The distribution function of the standard normal.
SB_INLINE sb_floats sb_normal_below(sb_floats x) {
    sb_floats tail = 0.5F * sb_bell(x, -0.5F) * sb_scaled_erfc(sb_abs(x) * 0x1.6a09e6p-1F);
    return sb_select(x < 0.0F, tail, 1.0F - tail);
}
