// The inner loops of the fingerprint, which each instruction set has its own build of. Private to capture/.
#pragma once

#include "capture/fingerprint_rule.h"
#include "capture/gather.h"

typedef struct {
    uint32_t hash[2][SB_ROW_LENGTH];
    double sign[SB_ROW_LENGTH];
} sb_row_keys;

typedef struct {
    const void *elements; // dense, at any alignment
    int length;           // a multiple of SB_ROW_LANES
    int64_t index;
    sb_encoding encoding;
    bool sketched;
} sb_row;

typedef struct {
    uint64_t hash;
    int64_t non_finite;
    double sum[SB_ROW_LANES], squares[SB_ROW_LANES]; // set only for a sketch
} sb_row_sums;

typedef struct {
    void (*sum)(const sb_row *row, const sb_row_keys *keys, sb_row_sums *sums);
    sb_transposer *transpose;
} sb_row_kernels;

extern const sb_row_kernels sb_row_kernels_avx2, sb_row_kernels_avx512, sb_row_kernels_neon;
