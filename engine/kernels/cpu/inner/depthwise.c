// Depthwise convolutions, vectorized across channels. Each lane of each accumulator is one output's fma chain.
#include "base/integers.h"
#include "base/vector/vector.h"
#include "engine/kernels/cpu/inner/inner.h"

// Chains side by side, to hide an fma's latency. They divide the usual widths, and 3x3. A short tile repeats its last.
enum { TILE_PIXELS = 7, TILE_TAPS = 9 };

SB_TEMPLATE void convolve_tile(const sb_depthwise_run *run, const float *const *windows, float *const *pixels,
                               int64_t channel, int64_t lanes) {
    sb_floats sum[TILE_PIXELS];
    SB_UNROLL
    for (int i = 0; i < TILE_PIXELS; i++)
        sum[i] = sb_splat(0);
    for (int64_t tap = 0; tap < run->taps; tap++) {
        sb_floats weight = sb_load(run->filter + run->filter_offsets[tap] + channel);
        int64_t offset = run->source_offsets[tap] + channel;
        SB_UNROLL
        for (int i = 0; i < TILE_PIXELS; i++)
            sum[i] = sb_fma(sb_load(windows[i] + offset), weight, sum[i]);
    }
    sb_floats addend = sb_load(run->addend + channel);
    SB_UNROLL
    for (int i = 0; i < TILE_PIXELS; i++)
        sb_store_first(pixels[i] + channel, sum[i] + addend, lanes);
}

static void convolve(const sb_depthwise_run *shared) {
    const sb_depthwise_run run = *shared; // which the stores cannot be thought to change
    int64_t whole = run.channels / SB_LANES * SB_LANES;
    for (int64_t first = 0; first < run.count; first += TILE_PIXELS) {
        const float *windows[TILE_PIXELS];
        float *pixels[TILE_PIXELS];
        SB_UNROLL
        for (int i = 0; i < TILE_PIXELS; i++) {
            windows[i] = run.source + sb_min(first + i, run.count - 1) * run.source_step;
            pixels[i] = run.pixels + sb_min(first + i, run.count - 1) * run.pixel_step;
        }
        for (int64_t channel = 0; channel < whole; channel += SB_LANES)
            convolve_tile(&run, windows, pixels, channel, SB_LANES);
        if (whole < run.channels)
            convolve_tile(&run, windows, pixels, whole, run.channels - whole);
    }
}

SB_TEMPLATE void correlate_tile(const sb_depthwise_run *run, int64_t first_tap, int64_t channel, int64_t lanes) {
    const float *taps[TILE_TAPS], *pixel = run->pixels + channel;
    float *chains[TILE_TAPS];
    sb_floats sum[TILE_TAPS];
    SB_UNROLL
    for (int i = 0; i < TILE_TAPS; i++) {
        int64_t tap = sb_min(first_tap + i, run->taps - 1);
        taps[i] = run->source + run->source_offsets[tap] + channel;
        chains[i] = run->filter + run->filter_offsets[tap] + channel;
        sum[i] = sb_load(chains[i]);
    }
    for (int64_t at = 0; at < run->count; at++) {
        __builtin_prefetch(pixel + at * run->pixel_step + run->ahead, 0, 2);
        sb_floats gradient = sb_load_first(pixel + at * run->pixel_step, lanes);
        SB_UNROLL
        for (int i = 0; i < TILE_TAPS; i++)
            sum[i] = sb_fma(gradient, sb_load(taps[i] + at * run->source_step), sum[i]);
    }
    SB_UNROLL
    for (int i = 0; i < TILE_TAPS; i++)
        sb_store(chains[i], sum[i]);
}

static void correlate(const sb_depthwise_run *run) {
    int64_t whole = run->channels / SB_LANES * SB_LANES;
    for (int64_t tap = 0; tap < run->taps; tap += TILE_TAPS) {
        for (int64_t channel = 0; channel < whole; channel += SB_LANES)
            correlate_tile(run, tap, channel, SB_LANES);
        if (whole < run->channels)
            correlate_tile(run, tap, whole, run->channels - whole);
    }
}

const sb_inner_depthwise SB_OF_VARIANT(sb_inner_depthwise) = {convolve, correlate};
