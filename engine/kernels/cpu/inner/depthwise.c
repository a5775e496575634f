// Depthwise convolutions, vectorized across channels. Each lane of each accumulator is one output's fma chain.
// Neighbouring windows overlap, so each value under a row of taps is loaded once, for all the pixels of a tile.
#include "base/integers.h"
#include "base/vector/vector.h"
#include "engine/kernels/cpu/inner/inner.h"

// Enough chains to hide an fma's latency. It divides the usual widths, and leaves registers for a row of taps.
enum { TILE_PIXELS = 7, MOST_ACROSS = 5 };

// What the compiler knows of a kernel.
typedef struct {
    bool correlates;
    int across, stride; // as in the run
    int pixels;
} recipe;

SB_TEMPLATE void slide(recipe how, const float *source, int64_t step, sb_floats *pixels, sb_floats *taps) {
    SB_UNROLL
    for (int at = 0; at < (how.pixels - 1) * how.stride + how.across; at++, source += step) {
        sb_floats value = sb_load(source);
        SB_UNROLL
        for (int i = 0; i < how.pixels; i++) {
            int tap = at - i * how.stride;
            if (tap < 0 || tap >= how.across)
                continue;
            if (how.correlates)
                taps[tap] = sb_fma(pixels[i], value, taps[tap]);
            else
                pixels[i] = sb_fma(value, taps[tap], pixels[i]);
        }
    }
}

SB_TEMPLATE void run_tile(recipe how, const sb_depthwise_run *run, int64_t first, int64_t channel, int64_t lanes) {
    const float *source = run->source + first * how.stride * run->source_step + channel;
    float *pixel = run->pixels + first * run->pixel_step + channel;
    sb_floats pixels[TILE_PIXELS], taps[MOST_ACROSS];
    SB_UNROLL
    for (int i = 0; i < how.pixels; i++)
        pixels[i] = how.correlates ? sb_load_first(pixel + i * run->pixel_step, lanes) : sb_splat(0);
    for (int64_t row = 0; row < run->rows; row++) {
        float *filter = run->filter + run->filter_offsets[row] + channel;
        SB_UNROLL
        for (int tap = 0; tap < how.across; tap++)
            taps[tap] = sb_load(filter + tap * run->filter_step);
        slide(how, source + run->source_offsets[row], run->source_step, pixels, taps);
        SB_UNROLL
        for (int tap = 0; tap < how.across; tap++)
            if (how.correlates)
                sb_store(filter + tap * run->filter_step, taps[tap]);
    }
    SB_UNROLL
    for (int i = 0; i < how.pixels; i++)
        if (!how.correlates)
            sb_store_first(pixel + i * run->pixel_step, pixels[i] + sb_load(run->addend + channel), lanes);
}

SB_TEMPLATE void run_channels(recipe how, const sb_depthwise_run *run, int64_t first) {
    int64_t whole = run->channels / SB_LANES * SB_LANES;
    for (int64_t channel = 0; channel < whole; channel += SB_LANES)
        run_tile(how, run, first, channel, SB_LANES);
    if (whole < run->channels)
        run_tile(how, run, first, whole, run->channels - whole);
}

SB_TEMPLATE void run_pixels(const sb_depthwise_run *run, bool correlates, int across, int stride) {
    int64_t first = 0;
    for (; first + TILE_PIXELS <= run->count; first += TILE_PIXELS)
        run_channels((recipe){correlates, across, stride, TILE_PIXELS}, run, first);
    for (; first < run->count; first++)
        run_channels((recipe){correlates, across, stride, 1}, run, first);
}

SB_TEMPLATE void run_any(const sb_depthwise_run *shared, bool correlates) {
    const sb_depthwise_run run = *shared; // which the stores cannot be thought to change
#define X(taps, apart)                                                                                                 \
    if (run.across == (taps) && run.stride == (apart))                                                                 \
        run_pixels(&run, correlates, taps, apart);
    SB_DEPTHWISE_ROWS(X)
#undef X
}

static void convolve(const sb_depthwise_run *run) {
    run_any(run, false);
}

static void correlate(const sb_depthwise_run *run) {
    run_any(run, true);
}

const sb_inner_depthwise SB_OF_VARIANT(sb_inner_depthwise) = {convolve, correlate};
