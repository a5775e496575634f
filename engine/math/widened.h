// The float32 functions that are worked out in float64, one number at a time, and rounded once. They are rare in
// networks, and float32 alone would lose digits on large arguments. Special cases are C's.
#pragma once

#include "base/vector/vector.h"
#include "engine/math/elementary64.h"

#define SB_HALF_PI 0x1.921fb54442d18p0

// The nearest multiple of a power of two, for |x| below 2^51 of them.
SB_INLINE double sb_nearest_multiple(double x, double unit) {
    double shift = 0x1.8p52 * unit;
    return (x + shift) - shift;
}

// An angle in quarter turns, less some whole turns.
typedef struct {
    double whole, fraction;
} sb_quarters;

SB_INLINE sb_quarters sb_add_quarters(sb_quarters angle, double more) {
    // From 2^53 on, a product of 52 bits is whole turns.
    double sum = angle.fraction + (more > -0x1p53 && more < 0x1p53 ? more - sb_nearest_multiple(more, 4) : 0);
    double whole = sb_nearest_multiple(sum, 1);
    sb_quarters result = {angle.whole + whole, sum - whole};
    return result;
}

// sin(x + quarters * pi / 2). The pieces of 2 / pi have 28 bits, so their products with a float32 are exact.
SB_INLINE float sb_turned_sine(float x, double quarters) {
    if (!(x > -__builtin_inff() && x < __builtin_inff()))
        return __builtin_nanf("");
    sb_quarters angle = {quarters, 0};
    angle = sb_add_quarters(sb_add_quarters(angle, x * 0xA2F9836p-28), x * 0xE4E4415p-56);
    angle = sb_add_quarters(sb_add_quarters(angle, x * 0x29FC275p-84), x * 0x7D1F534p-112);
    angle = sb_add_quarters(sb_add_quarters(angle, x * 0xDDC0DB6p-140), x * 0x295993Cp-168);
    angle = sb_add_quarters(angle, x * 0x439041Fp-196);

    double r = angle.fraction * SB_HALF_PI, sine = 1, cosine = 1;
    SB_UNROLL
    for (int n = 12; n > 0; n -= 2) {
        sine = 1 - r * r * (1.0 / (n * (n + 1))) * sine;
        cosine = 1 - r * r * (1.0 / (n * (n - 1))) * cosine;
    }
    double quadrant = angle.whole - sb_nearest_multiple(angle.whole, 4); // from -2 to 2
    return (float)(quadrant == 1 || quadrant == -1 ? quadrant * cosine : quadrant == 0 ? r * sine : -r * sine);
}

SB_INLINE float sb_sin(float x) {
    return x == 0 ? x : sb_turned_sine(x, 0);
}

SB_INLINE float sb_cos(float x) {
    return sb_turned_sine(x, 1);
}

SB_INLINE uint32_t sb_has_sign(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits >> 31;
}

SB_INLINE float sb_atan2(float y, float x) {
    double across = sb_has_sign(x) ? -x : x, up = sb_has_sign(y) ? -y : y;
    // The tangent within the first eighth of a turn. Halving the angle twice leaves Taylor's series less than 0.2.
    double t = up == across ? (up == 0 ? 0.0 : 1.0) : up < across ? up / across : across / up, series = 0;
    t = t / (1 + __builtin_sqrt(1 + t * t));
    t = t / (1 + __builtin_sqrt(1 + t * t));
    SB_UNROLL
    for (int n = 15; n > 0; n -= 2)
        series = 1.0 / n - t * t * series;
    double angle = up > across ? SB_HALF_PI - 4 * t * series : 4 * t * series;
    angle = sb_has_sign(x) ? 2 * SB_HALF_PI - angle : angle;
    return (float)(sb_has_sign(y) ? -angle : angle);
}

SB_INLINE float sb_pow(float base, float exponent) {
    double size = sb_has_sign(base) ? -base : base;
    int is_large = exponent >= 0x1p24F || exponent <= -0x1p24F;
    int is_even = is_large || exponent == sb_nearest_multiple(exponent, 2);
    int is_whole = is_large || exponent == sb_nearest_multiple(exponent, 1);
    if (exponent == 0 || base == 1)
        return 1;
    if (base < 0 && size < __builtin_inf() && !is_whole)
        return __builtin_nanf("");
    double power = size == 1 ? 1 : sb_exp64(exponent * sb_log64(size));
    return (float)(sb_has_sign(base) && is_whole && !is_even ? -power : power);
}
