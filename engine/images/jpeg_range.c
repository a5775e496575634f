#include "engine/images/jpeg_range.h"

#include <stdlib.h>

enum {
    SIDE = 8,
    BLOCK = SIDE * SIDE,
    FURTHEST = 500, // short of 511 by more than any transform here rounds
    BASIS_BITS = 16,
};

// The weight of a frequency at a place: cos((2 place + 1) frequency pi / 16) / 2, or the root of 1/8 for frequency 0.
static int64_t basis(int frequency, int place) {
    static const int quarter_wave[] = {32768, 32138, 30274, 27246, 23170, 18205, 12540, 6393, 0};
    int angle = frequency == 0 ? 4 : abs(((2 * place + 1) * frequency + 16) % 32 - 16);
    return angle <= 8 ? quarter_wave[angle] : -quarter_wave[16 - angle];
}

// Along the rows, and transposed, so that twice makes the whole inverse DCT.
static void transform(const int64_t *from, int64_t *to) {
    for (int row = 0; row < SIDE; row++) {
#pragma GCC unroll 8 // which makes the basis constant
        for (int place = 0; place < SIDE; place++) {
            int64_t sum = 0;
#pragma GCC unroll 8
            for (int frequency = 0; frequency < SIDE; frequency++)
                sum += from[row * SIDE + frequency] * basis(frequency, place);
            to[place * SIDE + row] = sum;
        }
    }
}

static bool is_in_range(const int16_t *block, const uint16_t *steps) {
    int64_t values[BLOCK], halfway[BLOCK];
    for (int i = 0; i < BLOCK; i++) {
        values[i] = (int64_t)block[i] * steps[i];
        if (llabs(values[i]) > (int64_t)SIDE * FURTHEST) // the transform keeps the norm
            return false;
    }
    transform(values, halfway);
    transform(halfway, values);
    for (int i = 0; i < BLOCK; i++)
        if (llabs(values[i]) > (int64_t)FURTHEST << 2 * BASIS_BITS)
            return false;
    return true;
}

// No coefficient adds more than a quarter of itself to a value, which settles nearly every block. With steps of 8 bits
// the sum cannot overflow, and vectorizes as products of 16 bits.
static bool is_plainly_in_range(const int16_t *block, const uint16_t *steps) {
    int32_t sum = 0;
    for (int i = 0; i < BLOCK; i++) {
        int16_t negated = (int16_t)-block[i], minus_size = (int16_t)(block[i] < negated ? block[i] : negated);
        sum += minus_size * (int16_t)steps[i];
    }
    return -sum <= 4 * FURTHEST;
}

bool sb_jpeg_blocks_in_range(const int16_t *blocks, int64_t count, const uint16_t *steps) {
    bool has_small_steps = true;
    for (int i = 0; i < BLOCK; i++)
        has_small_steps &= steps[i] <= UINT8_MAX;
    for (const int16_t *block = blocks; block < blocks + count * BLOCK; block += BLOCK)
        if (!(has_small_steps && is_plainly_in_range(block, steps)) && !is_in_range(block, steps))
            return false;
    return true;
}
