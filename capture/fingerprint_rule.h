// The parts of the fingerprint's definition (docs/run-file.md) that every implementation shares, the GPU's included.
#pragma once

#include <string.h>

#include "base/integers.h"
#include "capture/fingerprint.h"

enum {
    SB_ROW_LENGTH = 1024, // elements; the keys of a row stay in the first-level cache
    SB_ROW_LANES = 16,    // running sums, the same number for every vector width
    SB_MOST_SEGMENTS = 16,

    SB_FLOAT_EXPONENT = 0x7F800000,
    SB_FLOAT_FRACTION = 0x007FFFFF,
    SB_CANONICAL_NAN = 0x7FC00000,
};

#define SB_DOUBLE_EXPONENT UINT64_C(0x7FF0000000000000)
#define SB_DOUBLE_FRACTION UINT64_C(0x000FFFFFFFFFFFFF)
#define SB_CANONICAL_DOUBLE_NAN UINT64_C(0x7FF8000000000000)

SB_INLINE bool sb_word_is_finite(uint32_t word) {
    return (word & SB_FLOAT_EXPONENT) != SB_FLOAT_EXPONENT;
}

SB_INLINE uint32_t sb_canonical_word(uint32_t word) {
    return (int32_t)(word & INT32_MAX) > SB_FLOAT_EXPONENT ? (uint32_t)SB_CANONICAL_NAN : word;
}

SB_INLINE bool sb_long_is_finite(uint64_t bits) {
    return (bits & SB_DOUBLE_EXPONENT) != SB_DOUBLE_EXPONENT;
}

SB_INLINE uint64_t sb_canonical_long(uint64_t bits) {
    return (int64_t)(bits & INT64_MAX) > (int64_t)SB_DOUBLE_EXPONENT ? SB_CANONICAL_DOUBLE_NAN : bits;
}

// The float32 of a float16's value. It has no branch, so that loops over it become vector code.
SB_INLINE uint32_t sb_widen_half(uint32_t half) {
    int32_t size = (int32_t)(half & 0x7FFF);
    float denormal = (float)size * 0x1p-24F;
    uint32_t small, is_small = 0U - (size < 0x400), rebias = (127U - 15) << 23;
    memcpy(&small, &denormal, sizeof small);
    uint32_t large = ((uint32_t)size << 13) + rebias + (rebias & (0U - (size >= 0x7C00)));
    return (half & 0x8000) << 16 | (small & is_small) | (large & ~is_small);
}

// The word that stands for an element of 32 bits or fewer.
SB_INLINE uint32_t sb_word_of(uint32_t bits, sb_encoding encoding) {
    return encoding == SB_FLOAT16 ? sb_widen_half(bits) : encoding == SB_BFLOAT16 ? bits << 16 : bits;
}

// Rows are added up in segments whose bounds follow from the tensor's size, so the sketch's rounding is the same on any
// number of threads. The hash would be in any case.
SB_INLINE int64_t sb_segment_count(int64_t rows) {
    return sb_min(SB_MOST_SEGMENTS, sb_divide_up(rows, 16));
}

SB_INLINE uint32_t sb_column_key(int pass, int column) {
    return (uint32_t)(sb_hash_append(1, (uint64_t)column) >> 32 * pass);
}

SB_INLINE double sb_column_sign(int column) {
    return sb_hash_append(2, (uint64_t)column) & 1 ? -1.0 : 1.0;
}

SB_INLINE uint64_t sb_row_key(int64_t row) {
    return sb_hash_append(3, (uint64_t)row);
}

SB_INLINE uint64_t sb_row_hash(uint64_t row_key, uint64_t first_sum, uint64_t second_sum) {
    return sb_hash_mix(sb_hash_mix(first_sum + row_key) ^ second_sum);
}

// Each row turns the sums round, or a difference in one channel would always land in the same one.
SB_INLINE int sb_row_turn(uint64_t row_key, int sum) {
    return (int)(((uint64_t)sum + row_key) % SB_SKETCH_SUMS);
}

SB_INLINE double sb_row_sign(uint64_t row_key) {
    return row_key & SB_SKETCH_SUMS ? -1.0 : 1.0;
}
