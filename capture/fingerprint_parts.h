// A fingerprint that is taken a few rows at a time, by a caller that has them in cache. Rows and segments are those of
// capture/fingerprint_rule.h.
#pragma once

#include "capture/fingerprint_rule.h"

typedef struct {
    uint64_t hash;
    int64_t non_finite;
    double sum[SB_SKETCH_SUMS], squares[SB_ROW_LANES];
    char apart[64]; // so that no two share a cache line
} sb_fingerprint_segment;

typedef struct {
    sb_array array;
    sb_isa isa;
    bool sketched;
    int64_t count, segment_count;
    sb_fingerprint_segment segments[SB_MOST_SEGMENTS];
} sb_fingerprint_parts;

void sb_start_fingerprint(sb_fingerprint_parts *parts, const sb_tensor *dense, bool sketched, sb_isa isa);
// A segment takes its rows in order, from one thread at a time, in the IEEE default floating-point state.
void sb_add_fingerprint_rows(sb_fingerprint_parts *parts, int64_t segment, int64_t first_row, int64_t end_row);
sb_fingerprint_sums sb_add_fingerprint_parts(const sb_fingerprint_parts *parts);
