// A tensor's fingerprint: a hash that says whether two tensors are the same bits, and a sketch that says how far apart
// they are. Both follow dtype, shape and the values in logical order; docs/run-file.md defines them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/inline.h"
#include "base/isa.h"
#include "base/pool.h"
#include "base/tensor.h"
#include "capture/array.h"

enum { SB_SKETCH_SUMS = 8 };

// Of the finite elements.
typedef struct {
    double sum[SB_SKETCH_SUMS];
    double norm;
} sb_sketch;

typedef struct {
    uint64_t hash;
    int64_t non_finite;
    sb_sketch sketch;
} sb_fingerprint;

// Without `sketched`, and for integers, the sketch is zero. Neither `isa` nor `pool` changes the result.
sb_fingerprint sb_fingerprint_of(const sb_tensor *tensor, bool sketched, sb_isa isa, sb_pool *pool);

// The same in two parts, so that a GPU can do the first: the pass over the elements, and what needs only the shape.
typedef struct {
    uint64_t values, non_finite;
    double sum[SB_SKETCH_SUMS], squares;
} sb_fingerprint_sums;

sb_fingerprint_sums sb_fingerprint_sums_of(const sb_tensor *tensor, bool sketched, sb_isa isa, sb_pool *pool);
sb_fingerprint sb_fingerprint_finish(const sb_tensor *tensor, const sb_fingerprint_sums *sums);

// The same for other libraries' tensors. `header` is the hash of the dtype and shape; `team` may be NULL.
sb_fingerprint_sums sb_array_sums(const sb_array *array, bool sketched, sb_isa isa, const sb_team *team);
sb_fingerprint sb_fingerprint_from(uint64_t header, const sb_fingerprint_sums *sums);
uint64_t sb_header_hash(uint64_t dtype, int rank, const int64_t *size);

// An estimate of |a - b| / |a|; NaN if it cannot be told, as when a is zero.
double sb_sketch_distance(const sb_sketch *a, const sb_sketch *b);

// A bijection that spreads every bit over the word: SplitMix64's output function.
SB_INLINE uint64_t sb_hash_mix(uint64_t value) {
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9U;
    value = (value ^ value >> 27) * 0x94D049BB133111EBU;
    return value ^ value >> 31;
}

// The hash of a sequence, given that of the sequence so far (0 at the start) and the next item.
SB_INLINE uint64_t sb_hash_append(uint64_t hash, uint64_t item) {
    return sb_hash_mix(sb_hash_mix(hash + 0x9E3779B97F4A7C15U) ^ item);
}
