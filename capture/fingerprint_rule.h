// The parts of the fingerprint's definition (docs/run-file.md) that every implementation shares, the GPU's included.
#pragma once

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
