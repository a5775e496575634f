// Compiled once for each vector instruction set. The plain statement of the same sums is in fingerprint.c.
#include "capture/fingerprint_row.h"

#include "base/vector/vector.h"

enum { DOUBLES = SB_LANES / 2, SUM_VECTORS = SB_ROW_LANES / DOUBLES };

SB_TEMPLATE bool sum_row(const float *row, int length, const sb_row_keys *keys, bool sketched, sb_row_sums *sums) {
    sb_longs first = {0}, second = {0};
    sb_words probe = {0};
    sb_doubles sum[SUM_VECTORS] = {{0}}, squares[SUM_VECTORS] = {{0}};
    for (int64_t i = 0; i < length; i += SB_ROW_LANES) {
        SB_UNROLL
        for (int64_t lane = 0; lane < SB_ROW_LANES; lane += SB_LANES) {
            sb_words words = sb_load_words(row + i + lane);
            first += sb_multiply_pairs(words + sb_load_words(keys->hash[0] + i + lane));
            second += sb_multiply_pairs(words + sb_load_words(keys->hash[1] + i + lane));
            if (!sketched) // with a sketch, the squares tell
                probe |= (sb_words)((words & SB_FLOAT_EXPONENT) == SB_FLOAT_EXPONENT);
        }
        SB_UNROLL
        for (int64_t v = 0; v < SUM_VECTORS; v++) {
            if (!sketched)
                break;
            // Both products are exact in double, so fusing them changes nothing.
            sb_doubles values = sb_load_widened(row + i + v * DOUBLES);
            sum[v] = sb_fma_doubles(values, (sb_doubles)sb_load_words(keys->sign + i + v * DOUBLES), sum[v]);
            squares[v] = sb_fma_doubles(values, values, squares[v]);
        }
    }

    sums->hash[0] = sums->hash[1] = 0;
    sb_doubles all_squares = {0};
    SB_UNROLL
    for (int64_t v = 0; v < SUM_VECTORS; v++) {
        memcpy(sums->sum + v * DOUBLES, &sum[v], sizeof sum[v]);
        memcpy(sums->squares + v * DOUBLES, &squares[v], sizeof squares[v]);
        all_squares += squares[v];
    }
    sb_longs flags = (sb_longs)probe | (sb_longs)(all_squares * 0.0); // +0 unless a square is not finite
    uint64_t any = 0;
    SB_UNROLL
    for (int lane = 0; lane < DOUBLES; lane++) {
        sums->hash[0] += first[lane];
        sums->hash[1] += second[lane];
        any |= flags[lane];
    }
    return any == 0;
}

bool SB_OF_VARIANT(sb_fingerprint_row)(const float *row, int length, const sb_row_keys *keys, bool sketched,
                                       sb_row_sums *sums) {
    return sketched ? sum_row(row, length, keys, true, sums) : sum_row(row, length, keys, false, sums);
}
