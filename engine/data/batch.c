#include "engine/data/batch.h"

#include "base/integers.h"

// Layers' names have no slash, so these cannot share a stream with one.
static const char shuffle_stream[] = "data/shuffle";
static const char *const augment_streams[SB_AUGMENT_COUNT] = {"data/flip", "data/crop", "data/resized_crop",
                                                              "data/resize"};

static float by_channel(const sb_reals *values, int channel) {
    return (float)values->value[channel < values->count ? channel : 0];
}

sb_status sb_sampler_start(sb_sampler *sampler, const sb_data_config *config, const sb_dataset *dataset,
                           int64_t batch_size, uint64_t seed) {
    int64_t count = dataset->split[SB_TRAIN_SPLIT].count;
    *sampler = (sb_sampler){.config = config, .dataset = dataset, .batch_size = sb_min(batch_size, count)};
    sampler->steps_per_epoch = config->drop_last ? count / batch_size : sb_divide_up(count, batch_size);
    if (sampler->steps_per_epoch == 0)
        return SB_FAIL_AT_DATA(config, "drop_last",
                               "leaves no batch: there are %lld samples, and train.batch_size is %lld",
                               (long long)count, (long long)batch_size);
    sampler->shuffle = sb_stream_open(seed, shuffle_stream);
    for (int kind = 0; kind < SB_AUGMENT_COUNT; kind++)
        sampler->augment[kind] = sb_stream_open(seed, augment_streams[kind]);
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
    const sb_entries *splits = &sampler->dataset->streams;
    for (int64_t i = 0; i < splits->count; i++)
        sb_entries_add(arena, seeds, (sb_entry){splits->items[i].key, text, "hold-out", NULL});
    if (sampler->config->shuffle)
        sb_entries_add(arena, seeds, (sb_entry){shuffle_stream, text, "shuffle", NULL});
    for (int i = 0; i < sampler->config->augment_count; i++)
        sb_entries_add(arena, seeds,
                       (sb_entry){augment_streams[sampler->config->augment[i].kind], text, "augmentation", NULL});
}

static sb_extent cover(const sb_dataset *dataset, sb_extent canvas, sb_extent image) {
    int64_t multiple = dataset->task == SB_DETECTION ? SB_CANVAS_MULTIPLE : 1;
    return (sb_extent){sb_max(canvas.rows, sb_round_up(image.rows, multiple)),
                       sb_max(canvas.columns, sb_round_up(image.columns, multiple))};
}

sb_extent sb_largest_canvas(const sb_sampler *sampler, sb_data_split split) {
    const sb_data_config *config = sampler->config;
    const sb_dataset *dataset = sampler->dataset;
    if (dataset->task == SB_CLASSIFICATION)
        return (sb_extent){dataset->sample.size[0], dataset->sample.size[1]};
    const sb_augment *resize = split == SB_TRAIN_SPLIT ? sb_find_augment(config, SB_AUGMENT_RESIZE) : NULL;
    sb_integers sizes = resize ? resize->sizes : (sb_integers){1, {config->size[0]}};
    const sb_samples *samples = &dataset->split[split];
    sb_extent canvas = {0};
    for (int64_t index = 0; index < samples->count; index++) {
        sb_extent stored = sb_stored_extent(samples->source, sb_sample_number(samples, index));
        for (int i = 0; i < sizes.count; i++)
            canvas = cover(dataset, canvas, sb_fit_extent(stored, sizes.value[i], config->max_size));
    }
    return canvas;
}

sb_digest sb_test_digest(const sb_sampler *sampler, sb_data_split split) {
    const sb_data_config *config = sampler->config;
    const sb_shape *sample = &sampler->dataset->sample;
    const sb_samples *samples = &sampler->dataset->split[split];
    sb_sha256 sha = sb_sha256_start();
    for (int i = 0; samples->count > 0 && i < SB_CONTENT_COUNT; i++)
        sb_sha256_add_text(&sha, samples->source->records[i].sha256);
    for (int64_t i = 0; samples->numbers && i < samples->count; i++)
        sb_sha256_add_integer(&sha, (uint64_t)samples->numbers[i]);
    const int64_t sizes[] = {config->size[0],         config->size[1],         config->max_size,
                             config->resize.value[0], config->resize.value[1], sample->size[2]};
    for (int i = 0; i < SB_COUNT(sizes); i++)
        sb_sha256_add_integer(&sha, (uint64_t)sizes[i]);
    sb_sha256_add(&sha, sampler->normalized,
                  (size_t)sb_min(sample->size[2], SB_MAX_REALS) * sizeof sampler->normalized[0]);
    return sb_sha256_finish(&sha);
}

sb_status sb_batch_allocate(const sb_sampler *sampler, sb_batch *batch) {
    int64_t count = sampler->batch_size;
    *batch = (sb_batch){.samples = sb_allocate(count, sizeof(int32_t)),
                        .labels = sb_allocate(count, sizeof(int32_t)),
                        .extents = sb_allocate(count, sizeof(sb_extent)),
                        .boxes = sb_allocate(count * sampler->dataset->most_boxes, SB_BOX_FLOATS * sizeof(float)),
                        .views = sb_allocate(count, sizeof(sb_view))};
    return batch->samples && batch->labels && batch->extents && batch->boxes && batch->views ? SB_OK : SB_NO_MEMORY;
}

sb_status sb_batch_allocate_images(const sb_sampler *sampler, int64_t count, sb_extent canvas, sb_batch *batch) {
    batch->images = sb_allocate(count * canvas.rows * canvas.columns * sampler->dataset->sample.size[2], sizeof(float));
    return batch->images ? SB_OK : SB_NO_MEMORY;
}

void sb_batch_release(sb_batch *batch) {
    sb_free(batch->samples);
    sb_free(batch->labels);
    sb_free(batch->extents);
    sb_free(batch->boxes);
    sb_free(batch->images);
    sb_free(batch->views);
}

sb_status sb_epoch_order_allocate(const sb_sampler *sampler, sb_epoch_order *order) {
    *order = (sb_epoch_order){-1, sb_allocate(sampler->dataset->split[SB_TRAIN_SPLIT].count, sizeof(int32_t))};
    return order->samples ? SB_OK : SB_NO_MEMORY;
}

static void list_boxes(const sb_dataset *dataset, const sb_coco_image *image, int64_t place, const sb_batch *batch) {
    static const float unused[SB_BOX_FLOATS] = {0, 0, 0, 0, -1};
    float *row = batch->boxes + place * dataset->most_boxes * SB_BOX_FLOATS;
    const float *end = row + dataset->most_boxes * SB_BOX_FLOATS;
    for (int64_t i = 0; batch->split == SB_TRAIN_SPLIT && i < image->box_count; i++)
        if (sb_is_target(image, &image->boxes[i]) && sb_view_box(&batch->views[place], image, &image->boxes[i], row))
            row += SB_BOX_FLOATS;
    for (; row < end; row += SB_BOX_FLOATS)
        memcpy(row, unused, sizeof unused);
}

// All that follows from the samples and their views.
static void finish_outline(const sb_dataset *dataset, sb_batch *batch) {
    const sb_source *source = dataset->split[batch->split].source;
    sb_extent canvas = {0};
    for (int64_t place = 0; place < batch->count; place++) {
        int32_t sample = batch->samples[place];
        batch->extents[place] = batch->views[place].extent;
        canvas = cover(dataset, canvas, batch->extents[place]);
        if (dataset->task == SB_DETECTION)
            list_boxes(dataset, &source->truth.images[sample], place, batch);
        else
            batch->labels[place] = source->labels[sample];
    }
    batch->rows = canvas.rows;
    batch->columns = canvas.columns;
}

void sb_outline_training_batch(const sb_sampler *sampler, int64_t step, sb_epoch_order *order, sb_batch *batch) {
    const sb_data_config *config = sampler->config;
    const sb_samples *from = &sampler->dataset->split[SB_TRAIN_SPLIT];
    batch->split = SB_TRAIN_SPLIT;
    batch->step = step;
    batch->epoch = step / sampler->steps_per_epoch;
    batch->count = sb_batch_samples(sampler, step);
    if (config->shuffle && order->epoch != batch->epoch) {
        sb_stream_permutation(sampler->shuffle, (uint64_t)batch->epoch, order->samples, (int32_t)from->count);
        order->epoch = batch->epoch;
    }
    int64_t first = step % sampler->steps_per_epoch * sampler->batch_size;
    for (int64_t place = 0; place < batch->count; place++) {
        int32_t sample = sb_sample_number(from, config->shuffle ? order->samples[first + place] : first + place);
        sb_view_draws draws = {sampler->augment, (uint64_t)step, (uint64_t)place};
        batch->samples[place] = sample;
        batch->views[place] = sb_training_view(config, sampler->dataset, sb_stored_extent(from->source, sample), draws);
    }
    finish_outline(sampler->dataset, batch);
}

void sb_outline_test_batch(const sb_sampler *sampler, sb_data_split split, int64_t first, int64_t count,
                           sb_batch *batch) {
    const sb_samples *from = &sampler->dataset->split[split];
    batch->split = split;
    batch->first = first;
    batch->count = count;
    for (int64_t place = 0; place < count; place++) {
        int32_t sample = sb_sample_number(from, first + place);
        batch->samples[place] = sample;
        batch->views[place] = sb_test_view(sampler->config, sampler->dataset, sb_stored_extent(from->source, sample));
    }
    finish_outline(sampler->dataset, batch);
}

// A crop's padding is black before normalization, and the canvas's is 0 after it, as in torchvision.
static void paint(const sb_sampler *sampler, const sb_image *image, const sb_batch *batch, int64_t place) {
    const sb_view view = batch->views[place];
    int64_t channels = image->channels, line = batch->columns * channels, used = view.extent.columns * channels;
    float *canvas = batch->images + place * batch->rows * line;
    for (int64_t y = 0; y < view.extent.rows; y++, canvas += line) {
        int64_t row = y + view.down;
        uint64_t inside = (uint64_t)row < (uint64_t)image->rows ? (uint64_t)image->columns : 0;
        const uint8_t *pixels = image->pixels + (inside ? row * image->columns * channels : 0);
        for (int64_t channel = 0; channel < channels; channel++) {
            const float *normalized = sampler->normalized[channel < SB_MAX_REALS ? channel : 0];
            for (int64_t at = channel, column = view.across; at < used; at += channels, column += view.direction)
                canvas[at] = normalized[(uint64_t)column < inside ? pixels[column * channels + channel] : 0];
        }
        memset(canvas + used, 0, (size_t)(line - used) * sizeof(float));
    }
    memset(canvas, 0, (size_t)((batch->rows - view.extent.rows) * line) * sizeof(float));
}

static sb_status resize_and_paint(const sb_sampler *sampler, const sb_image *stored, const sb_batch *batch,
                                  int64_t place) {
    const sb_view *view = &batch->views[place];
    if (view->part.rows == stored->rows && view->part.columns == stored->columns &&
        view->resized.rows == stored->rows && view->resized.columns == stored->columns) {
        paint(sampler, stored, batch, place);
        return SB_OK;
    }
    sb_image resized = {sb_allocate(view->resized.rows * view->resized.columns, (size_t)stored->channels),
                        view->resized.rows, view->resized.columns, stored->channels};
    sb_status status = resized.pixels ? sb_image_resize(stored, view->part, &resized) : SB_NO_MEMORY;
    if (status == SB_OK)
        paint(sampler, &resized, batch, place);
    sb_free(resized.pixels);
    return status;
}

sb_status sb_fill_batch_place(const sb_sampler *sampler, const sb_batch *batch, int64_t place) {
    const sb_source *source = sampler->dataset->split[batch->split].source;
    int32_t sample = batch->samples[place];
    sb_image stored = {NULL, source->common_extent.rows, source->common_extent.columns,
                       sampler->dataset->sample.size[2]};
    if (source->pixels) {
        stored.pixels = source->pixels + sample * stored.rows * stored.columns * stored.channels;
        return resize_and_paint(sampler, &stored, batch, place);
    }
    SB_TRY(source->read(source, sample, &stored));
    sb_status status = resize_and_paint(sampler, &stored, batch, place);
    sb_image_release(&stored);
    return status;
}
