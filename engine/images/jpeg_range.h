// libjpeg-turbo's inverse DCTs agree while no value strays more than 511 from mid-grey. Beyond that the plain one wraps
// around, and the vector ones saturate or overflow 16 bits, each in its own way and with no warning. Pictures stay near
// 128, so only a damaged file gets there. Private to engine/images/.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A block is 64 coefficients, row by row, to be multiplied by the quantizer's `steps`.
bool sb_jpeg_blocks_in_range(const int16_t *blocks, int64_t count, const uint16_t *steps);
