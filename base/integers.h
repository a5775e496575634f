// Small arithmetic on sizes and counts.
#pragma once

#include <stdint.h>

#include "base/inline.h"

#define SB_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

SB_INLINE int64_t sb_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

SB_INLINE int64_t sb_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// For a >= 0 and b > 0.
SB_INLINE int64_t sb_divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

SB_INLINE int64_t sb_round_up(int64_t a, int64_t multiple) {
    return sb_divide_up(a, multiple) * multiple;
}

// Where part `index` starts when `total` items are cut into `parts` nearly equal runs.
SB_INLINE int64_t sb_part_start(int64_t total, int64_t parts, int64_t index) {
    return total / parts * index + total % parts * index / parts;
}
