// A triangle filter, first along the rows and then down the columns, each pass rounded to 8 bits: Pillow's BILINEAR.
// Every sum is an exact integer, so its order is free, and the baseline's vectors serve every CPU.
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/integers.h"
#include "base/memory.h"
#include "engine/images/codecs.h"

enum { WEIGHT_BITS = 22, LANES = 4, AT_ONCE = 4 }; // that many sums share a loop

typedef int32_t lanes __attribute__((vector_size(LANES * sizeof(int32_t)), aligned(sizeof(int32_t)), may_alias));

// Pixels and weights are held as the words that are quickest to multiply.
#ifdef __SSE2__
// It has no product of 32 bits, but sums two of 16: pixel * low + (pixel << 7) * high.
#define PIXEL_WORD(value) ((value) | (value) << (16 + 7))

static int32_t weight_word(int32_t weight) {
    int32_t high = (int32_t)sb_min(weight >> 7, INT16_MAX);
    return (weight - (high << 7)) | high << 16;
}

static lanes product(lanes pixels, lanes weights) {
    return (lanes)_mm_madd_epi16((__m128i)pixels, (__m128i)weights);
}
#else
#define PIXEL_WORD(value) (value)

static int32_t weight_word(int32_t weight) {
    return weight;
}

static lanes product(lanes pixels, lanes weights) {
    return pixels * weights;
}
#endif

static lanes spread(int32_t value) {
    return (lanes){value, value, value, value};
}

// The rounded weights of many thousand taps can add up to more than one.
static lanes round_to_pixels(lanes sums) {
    lanes pixels = (sums + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS;
    return (pixels | (pixels > UINT8_MAX)) & UINT8_MAX;
}

// Along one axis. Every output has as many taps, all inside the source, so some have no weight.
typedef struct {
    int64_t taps;
    int32_t *first; // [output]
    lanes *weights; // [output, tap]
} filter;

// Places are in units of 1 / (2 * inputs * outputs) of the axis, which puts the centres of all pixels on whole numbers.
static int64_t triangle(int64_t inputs, int64_t outputs, int64_t input, int64_t output) {
    int64_t distance = (2 * input + 1) * outputs - (2 * output + 1) * inputs;
    return sb_max(2 * sb_max(inputs, outputs) - sb_max(distance, -distance), 0);
}

// It is padded to a multiple of AT_ONCE outputs.
static sb_status make_filter(sb_arena *arena, int64_t inputs, int64_t outputs, filter *made) {
    int64_t reach = 2 * sb_max(inputs, outputs), padded = sb_round_up(outputs, AT_ONCE);
    int64_t taps = inputs == outputs ? 1 : sb_min(sb_divide_up(reach, outputs), inputs);
    *made = (filter){taps, sb_arena_allocate(arena, padded, sizeof *made->first),
                     sb_arena_allocate(arena, padded * taps, sizeof *made->weights)};
    if (!made->first || !made->weights)
        return SB_NO_MEMORY;
    for (int64_t output = 0; output < outputs; output++) {
        int64_t edge = (2 * output + 1) * inputs - reach, total = 0;
        int64_t first = sb_min(sb_max(edge + outputs, 0) / (2 * outputs), inputs - taps);
        made->first[output] = (int32_t)first;
        for (int64_t tap = 0; tap < taps; tap++)
            total += triangle(inputs, outputs, first + tap, output);
        total = sb_max(total, 1); // as it is, since the nearest pixel has weight
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t share = triangle(inputs, outputs, first + tap, output) << WEIGHT_BITS;
            made->weights[output * taps + tap] = spread(weight_word((int32_t)((share + total / 2) / total)));
        }
    }
    return SB_OK;
}

static void widen(const uint8_t *restrict pixels, int64_t count, int32_t *restrict words) {
    for (int64_t i = 0; i < count; i++)
        words[i] = PIXEL_WORD(pixels[i]);
}

static void narrow(const int32_t *restrict values, int64_t count, uint8_t *restrict pixels) {
    for (int64_t i = 0; i < count; i++)
        pixels[i] = (uint8_t)values[i];
}

// A pixel's channels are the first lanes. The next pixel overwrites what the others give.
static void resize_row(filter across, int64_t columns, int64_t channels, const int32_t *from, int32_t *to) {
    for (int64_t column = 0; column < columns; column += AT_ONCE) {
        lanes sums[AT_ONCE] = {0};
        const int32_t *first = across.first + column;
        const lanes *weights = across.weights + column * across.taps;
        for (int64_t tap = 0; tap < across.taps; tap++)
            for (int i = 0; i < AT_ONCE; i++)
                sums[i] +=
                    product(*(const lanes *)(from + (first[i] + tap) * channels), weights[i * across.taps + tap]);
        for (int i = 0; i < AT_ONCE; i++)
            *(lanes *)(to + (column + i) * channels) = PIXEL_WORD(round_to_pixels(sums[i]));
    }
}

static void blend_rows(lanes *const *rows, const lanes *weights, int64_t taps, int64_t length, lanes *to) {
    for (int64_t at = 0; at < length; at += AT_ONCE) {
        lanes sums[AT_ONCE] = {0};
        for (int64_t tap = 0; tap < taps; tap++)
            for (int i = 0; i < AT_ONCE; i++)
                sums[i] += product(rows[tap][at + i], weights[tap]);
        for (int i = 0; i < AT_ONCE; i++)
            to[at + i] = round_to_pixels(sums[i]);
    }
}

static sb_status resize(sb_arena *arena, const sb_image *source, sb_rectangle part, const sb_image *target) {
    filter across, down;
    SB_TRY(make_filter(arena, part.columns, target->columns, &across));
    SB_TRY(make_filter(arena, part.rows, target->rows, &down));
    int64_t channels = source->channels, width = target->columns * channels;
    int64_t length = sb_divide_up(width, LANES), room = length + (int64_t)2 * AT_ONCE; // in vectors
    int32_t *widened = sb_arena_allocate(arena, part.columns * channels + LANES, sizeof *widened);
    lanes *blended = sb_arena_allocate(arena, room, sizeof *blended);
    // Only the rows under the vertical filter are kept, in a ring. It is listed twice, so that any turn of it is a run.
    lanes *kept = sb_arena_allocate(arena, down.taps * room, sizeof *kept);
    lanes **ring = sb_arena_allocate(arena, 2 * down.taps, sizeof *ring);
    SB_TRY(sb_arena_status(arena));
    for (int64_t i = 0; i < 2 * down.taps; i++)
        ring[i] = kept + i % down.taps * room;

    for (int64_t row = 0, next = 0; row < target->rows; row++) {
        for (; next < down.first[row] + down.taps; next++) {
            widen(source->pixels + ((part.top + next) * source->columns + part.left) * channels,
                  part.columns * channels, widened);
            resize_row(across, target->columns, channels, widened, (int32_t *)ring[next % down.taps]);
        }
        blend_rows(ring + down.first[row] % down.taps, down.weights + row * down.taps, down.taps, length, blended);
        narrow((const int32_t *)blended, width, target->pixels + row * width);
    }
    return SB_OK;
}

static void crop(const sb_image *source, sb_rectangle part, const sb_image *target) {
    int64_t width = part.columns * source->channels;
    for (int64_t row = 0; row < part.rows; row++)
        memcpy(target->pixels + row * width,
               source->pixels + ((part.top + row) * source->columns + part.left) * source->channels, (size_t)width);
}

sb_status sb_image_resize(const sb_image *source, sb_rectangle part, const sb_image *target) {
    if (part.top < 0 || part.left < 0 || part.rows < 1 || part.columns < 1 || part.rows > source->rows - part.top ||
        part.columns > source->columns - part.left)
        return SB_FAIL(SB_INVALID, "%lld x %lld pixels at (%lld, %lld) are no part of an image of %lld x %lld",
                       (long long)part.columns, (long long)part.rows, (long long)part.left, (long long)part.top,
                       (long long)source->columns, (long long)source->rows);
    if (target->rows < 1 || target->columns < 1 || target->channels != source->channels || source->channels > LANES)
        return SB_FAIL(SB_INVALID, "cannot resize an image of %lld channels to %lld x %lld pixels of %lld",
                       (long long)source->channels, (long long)target->columns, (long long)target->rows,
                       (long long)target->channels);
    SB_TRY(sb_check_image_size(part.rows, part.columns));
    SB_TRY(sb_check_image_size(target->rows, target->columns));
    if (part.rows == target->rows && part.columns == target->columns) {
        crop(source, part, target);
        return SB_OK;
    }
    sb_arena arena = {0};
    sb_status status = resize(&arena, source, part, target);
    sb_arena_release(&arena);
    return status;
}
