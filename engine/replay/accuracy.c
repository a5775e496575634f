#include "engine/replay/accuracy.h"

#include <float.h>
#include <math.h>

#include "base/integers.h"
#include "capture/record.h"
#include "engine/math/host.h"

static double rounded(double truth, sb_dtype dtype) {
    const double overflow = 0x1.ffffffp127; // half an ULP above the largest float32
    if (dtype != SB_F32)
        return truth;
    return fabs(truth) >= overflow ? truth * INFINITY : (float)truth;
}

static double ulp_at(double size) {
    return sb_two_to((int)sb_max(sb_exponent_of(size) + 1, FLT_MIN_EXP) - FLT_MANT_DIG);
}

sb_accuracy sb_accuracy_of(const void *result, sb_dtype dtype, const double *truth, int64_t count) {
    double squares = 0, squared_distances = 0;
    for (int64_t i = 0; i < count; i++)
        squares += isfinite(rounded(truth[i], dtype)) ? truth[i] * truth[i] : 0;
    // An element that cancels to near zero carries the rounding of its terms, which are of its neighbours' size. In its
    // own last place, that would be millions of ULPs from any kernel.
    double typical = sqrt(squares / (double)count);

    sb_accuracy accuracy = {.worst_at = -1};
    for (int64_t i = 0; i < count; i++) {
        double value = sb_element_value(result, dtype, i), best = rounded(truth[i], dtype);
        bool is_best = value == best || (isnan(value) && isnan(best)), finite = isfinite(value) && isfinite(best);
        double distance = finite ? fabs(value - truth[i]) : is_best ? 0 : INFINITY;
        double ulps = finite ? distance / ulp_at(fabs(truth[i]) > typical ? truth[i] : typical) : distance;
        accuracy.differing += !is_best;
        squared_distances += distance * distance;
        if (ulps > accuracy.worst_ulps) {
            accuracy.worst_ulps = ulps;
            accuracy.worst_at = i;
        }
    }
    accuracy.error = squared_distances == 0 ? 0 : squares == 0 ? INFINITY : sqrt(squared_distances / squares);
    return accuracy;
}

int64_t sb_count_differing(const void *a, const void *b, sb_dtype dtype, int64_t count) {
    int64_t differing = 0;
    for (int64_t i = 0; i < count; i++)
        differing +=
            sb_canonical_bits(sb_element_value(a, dtype, i)) != sb_canonical_bits(sb_element_value(b, dtype, i));
    return differing;
}
