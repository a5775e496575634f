// The inner loop of the fingerprint, which each instruction set has its own build of. Private to capture/.
#pragma once

#include "capture/fingerprint_rule.h"

typedef struct {
    uint32_t hash[2][SB_ROW_LENGTH];
    double sign[SB_ROW_LENGTH];
} sb_row_keys;

typedef struct {
    uint64_t hash[2];
    double sum[SB_ROW_LANES], squares[SB_ROW_LANES];
} sb_row_sums;

// `length` is a multiple of SB_ROW_LANES. Returns false, with the sums spoilt, if an element is not a finite float.
typedef bool sb_row_kernel(const float *row, int length, const sb_row_keys *keys, bool sketched, sb_row_sums *sums);

sb_row_kernel sb_fingerprint_row_avx2, sb_fingerprint_row_avx512, sb_fingerprint_row_neon;
