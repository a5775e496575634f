// The inner loop of the fingerprint, which each instruction set has its own build of. Private to capture/.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SB_ROW_LENGTH = 1024, // elements; the keys of a row stay in the first-level cache
    SB_ROW_LANES = 16,    // running sums, the same number for every vector width
};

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
