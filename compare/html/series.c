#include "compare/html/series.h"

#include <math.h>

#include "base/integers.h"

static int64_t power_of_two_within(int64_t limit) {
    return (int64_t)1 << (63 - __builtin_clzll((unsigned long long)sb_max(limit, 1)));
}

sb_buckets sb_make_buckets(int64_t first, int64_t end, int64_t focus, int64_t fineness, int64_t least) {
    return (sb_buckets){focus >= first && focus < end ? focus : first, fineness,
                        power_of_two_within((end - first) / least)};
}

int64_t sb_bucket_of(const sb_buckets *buckets, int64_t step) {
    int64_t distance = step - buckets->focus;
    if (distance < 0)
        return buckets->focus - sb_round_up(-distance, buckets->widest);
    return step - distance % sb_min(power_of_two_within(distance / buckets->fineness), buckets->widest);
}

sb_series sb_series_start(sb_buckets buckets) {
    return (sb_series){buckets, json_array()};
}

static bool is_open(const sb_series *series) {
    return series->open.finite + series->open.not_finite > 0;
}

static void close_point(sb_series *series) {
    if (is_open(series))
        series->points =
            sb_json_append(series->points, json_pack("[I, I, o, o, o, I]", (json_int_t)series->open.first,
                                                     (json_int_t)series->open.last, sb_json_real(series->open.low),
                                                     sb_json_real(series->open.mean), sb_json_real(series->open.high),
                                                     (json_int_t)series->open.not_finite));
    series->open.finite = series->open.not_finite = 0;
}

void sb_series_add(sb_series *series, int64_t step, double value) {
    if (is_open(series) && sb_bucket_of(&series->buckets, step) > series->open.first)
        close_point(series);
    if (!is_open(series)) {
        series->open.first = step;
        series->open.low = series->open.mean = series->open.high = NAN;
    }
    series->open.last = step;
    if (!isfinite(value)) {
        series->open.not_finite++;
    } else if (series->open.finite++ == 0) {
        series->open.low = series->open.mean = series->open.high = value;
    } else {
        double count = (double)series->open.finite;
        series->open.low = value < series->open.low ? value : series->open.low;
        series->open.high = value > series->open.high ? value : series->open.high;
        series->open.mean += value / count - series->open.mean / count; // a sum could overflow
    }
}

json_t *sb_series_finish(sb_series *series) {
    close_point(series);
    return series->points;
}
