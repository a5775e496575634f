// exp and log in float64, within 1 ULP, from IEEE operations alone. Both go as their namesakes in elementary.h do, with
// longer series.
#pragma once

#include "base/bits.h"

// 2^exponent, for an exponent from -1022 to 1023.
SB_INLINE double sb_two_to(int exponent) {
    return sb_double_from_bits((uint64_t)(exponent + 1023) << 52);
}

// The exponent of a normal number's leading bit; -1023 for any smaller one.
SB_INLINE int sb_exponent_of(double x) {
    return (int)(sb_double_bits(x) >> 52 & 0x7FF) - 1023;
}

// The first part is short enough that its product with an exponent is exact.
#define SB_LN2_HIGH 0x1.62e42fee00000p-1
#define SB_LN2_LOW 0x1.a39ef35793c76p-33

SB_INLINE double sb_exp64(double x) {
    if (!(x > -746 && x < 710))
        return x < 0 ? 0 : x + __builtin_inf();
    double shifted = x / SB_LN2_HIGH + 0x1.8p52; // which leaves the nearest whole number in its low bits
    uint64_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    int n = (int32_t)bits;
    double high = x - n * SB_LN2_HIGH, low = -n * SB_LN2_LOW, r = high + low, series = 1;
    for (int term = 15; term > 2; term--)
        series = __builtin_fma(series, r / term, 1);
    return (1 + (high + __builtin_fma(r * r / 2, series, low))) * sb_two_to(n / 2) * sb_two_to(n - n / 2);
}

SB_INLINE double sb_log64(double x) {
    if (!(x > 0 && x < __builtin_inf()))
        return x == 0 ? -__builtin_inf() : x < 0 ? __builtin_nan("") : x;
    // Scaled towards 1, so that x, and the power of two that it is divided by, are normal.
    int shift = x < 1 ? 64 : -64;
    x *= sb_two_to(shift);
    int e = sb_exponent_of(x * 0x1.6a09e667f3bcdp0);
    double f = x * sb_two_to(-e) - 1, s = f / (2 + f), z = s * s, half_square = f * f / 2, series = 0;
    for (int power = 23; power > 1; power -= 2)
        series = z * (series + 2.0 / power);
    e -= shift;
    return __builtin_fma(e, SB_LN2_HIGH, f - (half_square - __builtin_fma(s, series + half_square, e * SB_LN2_LOW)));
}
