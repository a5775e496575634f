// A data set that needs no files: ten kinds of figure, of random size, place and brightness, on noise. It is all
// integer arithmetic, and does not depend on the run's seed, as a data set on disk would not. Every figure keeps its
// kind when flipped left to right.
#include <stdlib.h>

#include "base/integers.h"
#include "engine/data/dataset.h"
#include "seeds/stream.h"

enum { DISC, RING, SQUARE, FRAME, DIAMOND, PLUS, CROSS, TRIANGLE, ROWS, COLUMNS, KINDS };
enum { NOISE = 96, DIMMEST = 64 };

// x and y are from the figure's centre, and r is its radius.
static bool covers(int kind, int64_t x, int64_t y, int64_t r) {
    int64_t across = llabs(x), down = llabs(y), squared = x * x + y * y;
    if (across > r || down > r)
        return false;
    switch (kind) {
    case DISC: return squared <= r * r;
    case RING: return squared <= r * r && 3 * squared >= r * r;
    case SQUARE: return true;
    case FRAME: return 3 * sb_max(across, down) >= 2 * r;
    case DIAMOND: return across + down <= r;
    case PLUS: return 4 * sb_min(across, down) <= r;
    case CROSS: return 4 * llabs(across - down) <= r;
    case TRIANGLE: return 2 * across <= y + r;
    case ROWS: return 2 * down >= r;
    default: return 2 * across >= r;
    }
}

static uint8_t draw_sample(sb_stream stream, uint64_t sample, int64_t size, int64_t channels, uint8_t *pixel) {
    enum { FIRST_NOISE_BLOCK = 8 }; // those before are for the figure
    int kind = (int)sb_stream_below(stream, sample, 0, KINDS);
    int64_t radius = size / 4 + sb_stream_below(stream, sample, 1, (uint32_t)(size / 8 + 1));
    int64_t row = radius + sb_stream_below(stream, sample, 2, (uint32_t)(size - 2 * radius));
    int64_t column = radius + sb_stream_below(stream, sample, 3, (uint32_t)(size - 2 * radius));
    uint32_t brightness[SB_MAX_REALS] = {0};
    for (int64_t channel = 0; channel < channels; channel++)
        brightness[channel] = DIMMEST + sb_stream_below(stream, sample, 4 + (uint64_t)channel, 256 - NOISE - DIMMEST);

    sb_philox_block noise = {{0}};
    for (int64_t i = 0; i < size * size * channels; i++) { // a byte of noise each
        if (i % 16 == 0)
            noise = sb_stream_block(stream, sample, FIRST_NOISE_BLOCK + (uint64_t)i / 16);
        uint32_t value = (noise.word[i / 4 % 4] >> (i % 4 * 8) & 255) * NOISE / 256;
        bool lit = covers(kind, i / channels % size - column, i / channels / size - row, radius);
        pixel[i] = (uint8_t)(value + (lit ? brightness[i % channels] : 0));
    }
    return (uint8_t)kind;
}

static sb_status describe(sb_dataset *dataset, const uint8_t *bytes, int64_t count, sb_data_record *record) {
    record->path = record->file_sha256 = "";
    sb_sha256 sha = sb_sha256_start();
    sb_sha256_add(&sha, bytes, (size_t)count);
    return sb_dataset_keep_digest(dataset, &sha, &record->sha256);
}

sb_status sb_generate_shapes(const sb_data_config *config, sb_data_split split, sb_dataset *dataset) {
    dataset->sample = SB_SHAPE(config->size, config->size, config->channels);
    int64_t sample_bytes = sb_shape_count(&dataset->sample);
    sb_samples *samples = &dataset->split[split];
    samples->count = split == SB_TRAIN_SPLIT ? config->samples : config->test_samples;
    samples->pixels = sb_allocate(samples->count, (size_t)sample_bytes);
    samples->labels = samples->pixels ? sb_allocate(samples->count, 1) : NULL;
    if (!samples->labels)
        return SB_NO_MEMORY;

    sb_stream stream;
    SB_TRY(sb_stream_open(0, split == SB_TRAIN_SPLIT ? "shapes/train" : "shapes/test", &stream));
    for (int64_t i = 0; i < samples->count; i++)
        samples->labels[i] =
            draw_sample(stream, (uint64_t)i, config->size, config->channels, samples->pixels + i * sample_bytes);
    SB_TRY(describe(dataset, samples->pixels, samples->count * sample_bytes, &dataset->records[split][0]));
    return describe(dataset, samples->labels, samples->count, &dataset->records[split][1]);
}
