// The bits of a double, on the host and on a GPU.
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/inline.h"

SB_INLINE uint64_t sb_double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SB_INLINE double sb_double_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
