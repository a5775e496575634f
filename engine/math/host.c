#include "engine/math/host.h"

#include <math.h>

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
