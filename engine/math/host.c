#include "engine/math/host.h"

#include <math.h>

#include "base/numbers.h"

// A number with twice the precision of a double: high + low.
typedef struct {
    double high, low;
} pair;

static pair multiply(pair a, pair b) {
    double high = a.high * b.high;
    if (!isfinite(high))
        return (pair){high, 0};
    double low = fma(a.high, b.high, -high) + (a.high * b.low + a.low * b.high), sum = high + low;
    return (pair){sum, low - (sum - high)};
}

// 1/first! - z/(first + 2)! + z^2/(first + 4)! - ..., far enough for z <= (pi/4)^2. The factorials are exact.
static double alternating_series(double z, int first) {
    const int last = first + 14;
    double factorial = 1, sum = 0;
    for (int n = 2; n <= last; n++)
        factorial *= n;
    for (int n = last; n >= first; n -= 2) {
        sum = fma(-z, sum, 1 / factorial);
        factorial /= n * (n - 1);
    }
    return sum;
}

double sb_cos_pi(double x) {
    const pair pi = {0x1.921fb54442d18p1, 0x1.1a62633145c07p-53};
    // Both reflections are exact.
    double sign = x > 0.5 ? -1 : 1, folded = x > 0.5 ? 1 - x : x;
    pair angle = multiply(pi, (pair){folded > 0.25 ? 0.5 - folded : folded, 0}), z = multiply(angle, angle);
    if (folded > 0.25) // a sine
        return sign * (angle.high + fma(-angle.high * z.high, alternating_series(z.high, 3), angle.low));
    double head = 1 - z.high / 2, lost = (1 - head) - z.high / 2;
    return sign * (head + fma(z.high * z.high, alternating_series(z.high, 4), lost - z.low / 2));
}

double sb_power(double base, int64_t exponent) {
    pair result = {1, 0};
    for (pair square = {base, 0}; exponent > 0; exponent /= 2, square = multiply(square, square))
        if (exponent % 2)
            result = multiply(result, square);
    return result.high;
}

double sb_two_to(int exponent) {
    return sb_double_from_bits((uint64_t)(exponent + 1023) << 52);
}

int sb_exponent_of(double x) {
    return (int)(sb_double_bits(x) >> 52 & 0x7FF) - 1023;
}

// The first part is short enough that its product with an exponent is exact.
static const pair ln2 = {0x1.62e42fee00000p-1, 0x1.a39ef35793c76p-33};

// Both go as their float32 namesakes in elementary.h do, with longer series.
double sb_exp64(double x) {
    if (!(x > -746 && x < 710))
        return x < 0 ? 0 : x + INFINITY;
    int n = (int)(x / ln2.high + (x < 0 ? -0.5 : 0.5));
    double high = x - n * ln2.high, low = -n * ln2.low, r = high + low, series = 1;
    for (int term = 15; term > 2; term--)
        series = fma(series, r / term, 1);
    return (1 + (high + fma(r * r / 2, series, low))) * sb_two_to(n / 2) * sb_two_to(n - n / 2);
}

double sb_log64(double x) {
    if (!(x > 0 && x < INFINITY))
        return x == 0 ? -INFINITY : x < 0 ? NAN : x;
    // Scaled towards 1, so that x, and the power of two that it is divided by, are normal.
    int shift = x < 1 ? 64 : -64;
    x *= sb_two_to(shift);
    int e = sb_exponent_of(x * 0x1.6a09e667f3bcdp0);
    double f = x * sb_two_to(-e) - 1, s = f / (2 + f), z = s * s, half_square = f * f / 2, series = 0;
    for (int power = 23; power > 1; power -= 2)
        series = z * (series + 2.0 / power);
    e -= shift;
    return fma(e, ln2.high, f - (half_square - fma(s, series + half_square, e * ln2.low)));
}
