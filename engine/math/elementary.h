// exp and log in float32, within 1 ULP, from IEEE operations alone. libm's differ from version to version.
#pragma once

#include "base/vector/vector.h"

// 2^n, for the n that adding 1.5 * 2^23 has left in the low bits of a float.
SB_INLINE sb_floats sb_power_of_two(sb_floats shifted) {
    return sb_from_bits((sb_bits(shifted) + 127U) << 23);
}

SB_INLINE sb_floats sb_exp(sb_floats x) {
    const float shift = 0x1.8p23F; // adding it rounds to a whole number
    // Beyond these the result is 0 or infinite anyway. A NaN fails both comparisons and passes through.
    x = sb_select(x < -104.0F, sb_splat(-104.0F), sb_select(x > 89.0F, sb_splat(89.0F), x));

    // x = n ln 2 + r, where |r| <= ln 2 / 2. The first part of ln 2 is short enough to leave no rounding in `high`.
    sb_floats n = sb_fma(x, sb_splat(0x1.715476p0F), sb_splat(shift)) - shift;
    sb_floats high = sb_fma(n, sb_splat(-0x1.62e4p-1F), x), low = n * -0x1.7f7d1cp-20F, r = high + low;

    // Taylor's series to r^7, with its largest terms added last.
    sb_floats series = sb_fma(r, sb_splat(1.0F / 5040), sb_splat(1.0F / 720));
    series = sb_fma(r, series, sb_splat(1.0F / 120));
    series = sb_fma(r, series, sb_splat(1.0F / 24));
    series = sb_fma(r, series, sb_splat(1.0F / 6));
    series = sb_fma(r, series, sb_splat(0.5F));
    sb_floats result = 1.0F + (high + sb_fma(r * r, series, low));

    // In two halves, since 2^n alone may not be a normal number.
    sb_floats half = sb_fma(n, sb_splat(0.5F), sb_splat(shift));
    return result * sb_power_of_two(half) * sb_power_of_two(n - (half - shift) + shift);
}

SB_INLINE sb_floats sb_log(sb_floats x) {
    const uint32_t root_half = 0x3F3504F3U, one = 0x3F800000U;
    sb_mask denormal = x < 0x1p-126F;

    // x = 2^e (1 + f), where 1 + f lies between sqrt(1/2) and sqrt(2).
    sb_words bits = sb_bits(sb_select(denormal, x * 0x1p23F, x)) + (one - root_half);
    sb_floats e = sb_from_bits(bits >> 23 | 0x4B000000U) - (0x1p23F + 127);
    e = sb_select(denormal, e - 23.0F, e);
    sb_floats f = sb_from_bits((bits & 0x007FFFFFU) + root_half) - 1.0F;

    // With s = f / (2 + f), log(1 + f) = 2 atanh s = f - f^2 / 2 + s (f^2 / 2 + 2 s^2 / 3 + 2 s^4 / 5 + ...).
    sb_floats s = f / (2.0F + f), z = s * s, half_square = 0.5F * f * f;
    sb_floats series = sb_fma(z, sb_splat(2.0F / 11), sb_splat(2.0F / 9));
    series = sb_fma(z, series, sb_splat(2.0F / 7));
    series = sb_fma(z, series, sb_splat(2.0F / 5));
    series = sb_fma(z, series, sb_splat(2.0F / 3));
    sb_floats small = sb_fma(s, sb_fma(z, series, half_square), e * 0x1.7f7d1cp-20F);
    sb_floats result = sb_fma(e, sb_splat(0x1.62e4p-1F), f - (half_square - small));

    result = sb_select(x < __builtin_inff(), result, x); // infinity and NaN
    result = sb_select(x == 0.0F, sb_splat(-__builtin_inff()), result);
    return sb_select(x < 0.0F, sb_splat(__builtin_nanf("")), result);
}
