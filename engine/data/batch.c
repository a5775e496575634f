#include "engine/data/batch.h"

#include "base/integers.h"

// Layers' names have no slash, so these cannot share a stream with one.
static const char shuffle_stream[] = "data/shuffle";
static const char *const augment_streams[SB_AUGMENT_COUNT] = {"data/flip", "data/crop"};

static float by_channel(const sb_reals *values, int channel) {
    return (float)values->value[channel < values->count ? channel : 0];
}

sb_status sb_sampler_start(sb_sampler *sampler, const sb_data_config *config, const sb_dataset *dataset,
                           int64_t batch_size, uint64_t seed) {
    int64_t count = dataset->split[SB_TRAIN_SPLIT].count;
    *sampler = (sb_sampler){.config = config, .dataset = dataset, .batch_size = sb_min(batch_size, count)};
    sampler->steps_per_epoch = config->drop_last ? count / batch_size : sb_divide_up(count, batch_size);
    if (sampler->steps_per_epoch == 0)
        return SB_FAIL_AT(sb_schema_place(config->origin, "drop_last"), "data.drop_last",
                          "leaves no batch: there are %lld samples, and train.batch_size is %lld", (long long)count,
                          (long long)batch_size);
    SB_TRY(sb_stream_open(seed, shuffle_stream, &sampler->shuffle));
    for (int kind = 0; kind < SB_AUGMENT_COUNT; kind++)
        SB_TRY(sb_stream_open(seed, augment_streams[kind], &sampler->augment[kind]));
    for (int channel = 0; channel < SB_MAX_REALS; channel++)
        for (int byte = 0; byte < 256; byte++)
            sampler->normalized[channel][byte] =
                ((float)byte / 255 - by_channel(&config->mean, channel)) / by_channel(&config->std, channel);
    return SB_OK;
}

int64_t sb_batch_samples(const sb_sampler *sampler, int64_t step) {
    int64_t first = step % sampler->steps_per_epoch * sampler->batch_size;
    return sb_min(sampler->batch_size, sampler->dataset->split[SB_TRAIN_SPLIT].count - first);
}

void sb_sampler_list_streams(const sb_sampler *sampler, uint64_t seed, sb_arena *arena, sb_entries *seeds) {
    const char *text = sb_arena_format(arena, "%llu", (unsigned long long)seed);
    if (sampler->config->validation > 0)
        sb_entries_add(arena, seeds, (sb_entry){SB_HOLD_OUT_STREAM, text, "hold-out", NULL});
    if (sampler->config->shuffle)
        sb_entries_add(arena, seeds, (sb_entry){shuffle_stream, text, "shuffle", NULL});
    for (int i = 0; i < sampler->config->augment_count; i++)
        sb_entries_add(arena, seeds,
                       (sb_entry){augment_streams[sampler->config->augment[i].kind], text, "augmentation", NULL});
}

sb_status sb_batch_allocate(const sb_sampler *sampler, sb_batch *batch) {
    batch->samples = sb_allocate(sampler->batch_size, sizeof(int32_t));
    batch->labels = sb_allocate(sampler->batch_size, sizeof(int32_t));
    batch->images = sb_allocate(sampler->batch_size * sb_shape_count(&sampler->dataset->sample), sizeof(float));
    return batch->samples && batch->labels && batch->images ? SB_OK : SB_NO_MEMORY;
}

void sb_batch_release(sb_batch *batch) {
    sb_free(batch->samples);
    sb_free(batch->labels);
    sb_free(batch->images);
}

// The augmented pixel (row, column) is the stored one at (row + down, direction * column + across).
typedef struct {
    int64_t down, across, direction;
} view;

static view draw_view(const sb_sampler *sampler, int64_t step, int64_t place) {
    view result = {.direction = 1};
    for (int i = 0; i < sampler->config->augment_count; i++) {
        const sb_augment *augment = &sampler->config->augment[i];
        sb_stream stream = sampler->augment[augment->kind];
        if (augment->kind == SB_AUGMENT_CROP) {
            uint32_t choices = (uint32_t)(2 * augment->padding + 1);
            int64_t top = sb_stream_below(stream, (uint64_t)step, (uint64_t)(2 * place), choices);
            int64_t left = sb_stream_below(stream, (uint64_t)step, (uint64_t)(2 * place + 1), choices);
            result.down += top - augment->padding;
            result.across += result.direction * (left - augment->padding);
        } else if (sb_unit_from_word(sb_stream_word(stream, (uint64_t)step, (uint64_t)place)) < augment->p) {
            result.across += result.direction * (sampler->dataset->sample.size[1] - 1);
            result.direction = -result.direction;
        }
    }
    return result;
}

// The padding is black before normalization, as in torchvision.
static void fill_place(const sb_sampler *sampler, const sb_samples *from, int32_t index, view how, int64_t place,
                       sb_batch *batch) {
    int32_t sample = from->numbers ? from->numbers[index] : index;
    const int64_t *size = sampler->dataset->sample.size, rows = size[0], columns = size[1], channels = size[2];
    const uint8_t *stored = from->pixels + sample * rows * columns * channels;
    for (int64_t channel = 0; channel < channels; channel++) {
        const float *normalized = sampler->normalized[channel < SB_MAX_REALS ? channel : 0];
        float *to = batch->images + place * rows * columns * channels + channel;
        for (int64_t row = how.down; row < how.down + rows; row++) {
            for (int64_t i = 0, column = how.across; i < columns; i++, column += how.direction, to += channels) {
                bool inside = (uint64_t)row < (uint64_t)rows && (uint64_t)column < (uint64_t)columns;
                *to = normalized[inside ? stored[(row * columns + column) * channels + channel] : 0];
            }
        }
    }
    batch->samples[place] = sample;
    batch->labels[place] = from->labels[sample];
}

void sb_make_training_batch(const sb_sampler *sampler, int64_t step, sb_epoch_order *order, sb_batch *batch) {
    const sb_samples *from = &sampler->dataset->split[SB_TRAIN_SPLIT];
    batch->step = step;
    batch->epoch = step / sampler->steps_per_epoch;
    batch->count = sb_batch_samples(sampler, step);
    if (sampler->config->shuffle && order->epoch != batch->epoch) {
        sb_stream_permutation(sampler->shuffle, (uint64_t)batch->epoch, order->samples, (int32_t)from->count);
        order->epoch = batch->epoch;
    }
    int64_t first = step % sampler->steps_per_epoch * sampler->batch_size;
    for (int64_t place = 0; place < batch->count; place++) {
        int32_t sample = sampler->config->shuffle ? order->samples[first + place] : (int32_t)(first + place);
        fill_place(sampler, from, sample, draw_view(sampler, step, place), place, batch);
    }
}

void sb_make_test_batch(const sb_sampler *sampler, sb_data_split split, int64_t first, int64_t count, sb_batch *batch) {
    batch->count = count;
    for (int64_t place = 0; place < count; place++)
        fill_place(sampler, &sampler->dataset->split[split], (int32_t)(first + place), (view){.direction = 1}, place,
                   batch);
}

sb_status sb_test_digest(const sb_sampler *sampler, sb_data_split split, sb_digest *digest) {
    const sb_dataset *dataset = sampler->dataset;
    sb_sha256 sha = sb_sha256_start();
    const sb_samples *samples = &dataset->split[split];
    for (int i = 0; i < 2; i++)
        sb_sha256_add_text(&sha, dataset->records[split == SB_TEST_SPLIT ? split : SB_TRAIN_SPLIT][i].sha256);
    for (int64_t i = 0; samples->numbers && i < samples->count; i++)
        sb_sha256_add_integer(&sha, (uint64_t)samples->numbers[i]);
    sb_sha256_add(&sha, sampler->normalized,
                  (size_t)sb_min(dataset->sample.size[2], SB_MAX_REALS) * sizeof sampler->normalized[0]);
    return sb_sha256_finish(&sha, digest);
}
