#include "tests/fuzz/batches.h"

#include <sched.h>

#include "engine/data/batch.h"
#include "tests/fuzz/target.h"

enum { MOST_PIXELS = 1 << 13, MOST_SAMPLES = 2 };

static void fill(const sb_sampler *sampler, sb_batch *batch) {
    if ((double)batch->rows * (double)batch->columns > MOST_PIXELS)
        return;
    MUST(sb_batch_allocate_images(sampler, batch->count, (sb_extent){batch->rows, batch->columns}, batch));
    for (int64_t place = 0; place < batch->count; place++)
        ACCEPTS(sb_fill_batch_place(sampler, batch, place));
}

static void make_batch(const sb_sampler *sampler, sb_data_split split) {
    sb_batch batch;
    sb_epoch_order order;
    MUST(sb_batch_allocate(sampler, &batch));
    MUST(sb_epoch_order_allocate(sampler, &order));
    if (split == SB_TRAIN_SPLIT)
        sb_outline_training_batch(sampler, 0, &order, &batch);
    else
        sb_outline_test_batch(sampler, split, 0, 1, &batch);
    sb_extent largest = sb_largest_canvas(sampler, split);
    REQUIRE(batch.count > 0 && batch.rows > 0 && batch.columns > 0);
    REQUIRE(batch.rows <= largest.rows && batch.columns <= largest.columns);
    fill(sampler, &batch);
    sb_free(order.samples);
    sb_batch_release(&batch);
}

void make_batches(const sb_config *config, const sb_dataset *dataset) {
    sb_sampler sampler;
    if (!ACCEPTS(sb_sampler_start(&sampler, &config->data, dataset, sb_min(config->batch_size, MOST_SAMPLES),
                                  (uint64_t)config->seed)))
        return;
    make_batch(&sampler, SB_TRAIN_SPLIT);
    make_batch(&sampler, SB_TEST_SPLIT);
}

// Files are read on all cores, and which thread takes which would make a search unrepeatable.
static void keep_to_one_core(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
}

void load_data(const char *data) {
    static sb_config config; // a process has one target, and so one config
    if (config.steps == 0) {
        static const char rest[] = "{model: {layers: [flatten]}, train: {steps: 1}}";
        keep_to_one_core();
        MUST(sb_config_parse(rest, "the config", &data, 1, &config));
    }
    sb_dataset dataset;
    if (ACCEPTS(sb_dataset_load(&config.data, 0, (sb_data_listener){0}, &dataset)))
        make_batches(&config, &dataset);
    sb_dataset_release(&dataset);
}
