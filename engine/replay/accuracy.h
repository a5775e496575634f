// How far a float32 result lies from its float64 truth. docs/replay.md defines the figures.
#pragma once

#include "base/tensor.h"

typedef struct {
    int64_t differing; // elements that are not the truth, correctly rounded
    // Both are infinite if some element is a NaN or an infinity in only one of the two.
    double error;      // |result - truth| / |truth|
    double worst_ulps; // of float32, at the truth's element or at its root mean square, whichever is larger
    int64_t worst_at;  // that element's index, or -1 if the result is the truth itself
} sb_accuracy;

// Both arrays are dense.
sb_accuracy sb_accuracy_of(const void *result, sb_dtype dtype, const double *truth, int64_t count);

// By bits, as fingerprints go: the zeros differ, and all NaNs are the same.
int64_t sb_count_differing(const void *a, const void *b, sb_dtype dtype, int64_t count);
