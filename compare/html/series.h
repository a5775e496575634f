// Reduces a value at every step to a few hundred points, with the least and the greatest of each stretch, so that a
// spike survives. Private to compare/html/.
#pragma once

#include "base/json.h"

// Cuts steps into buckets. They hold one step each from `focus` on, where runs part, and widen with the distance.
typedef struct {
    int64_t focus;
    int64_t fineness; // the buckets of each width
    int64_t widest;   // a power of two
} sb_buckets;

// Steps `first` to `end` - 1 get at least `least` buckets, or one each. A `focus` outside them stands for `first`.
sb_buckets sb_make_buckets(int64_t first, int64_t end, int64_t focus, int64_t fineness, int64_t least);
int64_t sb_bucket_of(const sb_buckets *buckets, int64_t step); // its first step

typedef struct {
    sb_buckets buckets;
    json_t *points; // NULL after a failure
    struct {
        int64_t first, last, finite, not_finite;
        double low, mean, high;
    } open;
} sb_series;

sb_series sb_series_start(sb_buckets buckets);
void sb_series_add(sb_series *series, int64_t step, double value); // steps never go down
// A list of [first step, last step, least, mean, greatest, count of values that are not finite]; NULL on failure.
json_t *sb_series_finish(sb_series *series);
