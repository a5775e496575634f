// Splits, batches and the loader, on generated data. tests/cli/ has the formats that read files.
#include <math.h>
#include <stdatomic.h>
#include <unistd.h>

#include "engine/data/loader.h"
#include "tests/c/support.h"

#define WITH(...) ((const char *const[]){__VA_ARGS__, NULL})
#define DETECTION "data={format: shapes, task: detection, samples: 40, test_samples: 9, size: 48, mean: -1}"

typedef struct {
    sb_config config;
    sb_dataset dataset;
    sb_sampler sampler;
    sb_loader *loader;
} feed;

// With no steps, there is no loader.
static void open_feed(feed *self, int64_t steps, const char *const *overrides) {
    int count = 0;
    while (overrides[count])
        count++;
    *self = (feed){0};
    OK(sb_config_load(FIXTURES "/small.yaml", overrides, count, &self->config));
    OK(sb_dataset_load(&self->config.data, 5, (sb_data_listener){0}, &self->dataset));
    OK(sb_sampler_start(&self->sampler, &self->config.data, &self->dataset, self->config.batch_size, 5));
    if (steps > 0)
        OK(sb_loader_create(&self->sampler, 0, steps, &self->loader));
}

static const sb_batch *next_batch(const feed *self) {
    const sb_batch *batch;
    OK(sb_loader_next(self->loader, &batch));
    return batch;
}

static void close_feed(feed *self) {
    sb_loader_destroy(self->loader);
    sb_dataset_release(&self->dataset);
    sb_config_release(&self->config);
}

TEST(each_epoch_has_every_sample_once_in_a_new_order) {
    feed self;
    open_feed(&self, 1000, WITH("data.augment=[]", "data.workers=3")); // and is closed with most of them still to come
    int32_t orders[2][100];
    for (int epoch = 0; epoch < 2; epoch++) {
        int seen[100] = {0}, count = 0;
        for (int step = 0; step < 7; step++) {
            const sb_batch *batch = next_batch(&self);
            assert_int_equal(batch->epoch, epoch);
            assert_int_equal(batch->count, step < 6 ? 16 : 4);
            for (int64_t i = 0; i < batch->count; i++) {
                assert_int_equal(seen[batch->samples[i]]++, 0);
                assert_int_equal(batch->labels[i], self.dataset.stored[SB_TRAIN_SPLIT].labels[batch->samples[i]]);
                orders[epoch][count++] = batch->samples[i];
            }
        }
    }
    assert_memory_not_equal(orders[0], orders[1], sizeof orders[0]);
    close_feed(&self);
}

// Whether the image is the stored one, padded by 1, cropped at (top, left) and maybe flipped.
static bool is_view(const float *image, const uint8_t *stored, int top, int left, bool flipped) {
    uint8_t padded[14][14] = {{0}};
    for (int i = 0; i < 144; i++)
        padded[1 + i / 12][1 + i % 12] = stored[i];
    for (int row = 0; row < 12; row++)
        for (int column = 0; column < 12; column++)
            if (*image++ != (float)padded[top + row][left + (flipped ? 11 - column : column)] / 255)
                return false;
    return true;
}

TEST(augmentation_gives_every_crop_and_flip_about_equally_often) {
    static const char *const lists[] = {"data.augment=[flip, {crop: 1}]", "data.augment=[{crop: 1}, flip]"};
    for (int list = 0; list < SB_COUNT(lists); list++) {
        feed self;
        open_feed(&self, 126, WITH(lists[list], "data.workers=3"));
        int counts[18] = {0};
        for (int step = 0; step < 126; step++) {
            const sb_batch *batch = next_batch(&self);
            for (int64_t i = 0; i < batch->count; i++) {
                const uint8_t *stored = self.dataset.stored[SB_TRAIN_SPLIT].pixels + 144 * (int64_t)batch->samples[i];
                int view = 0;
                while (view < 18 && !is_view(batch->images + 144 * i, stored, view % 3, view / 3 % 3, view / 9))
                    view++;
                CHECK(view < 18, "sample %d is no view of the stored one", batch->samples[i]);
                counts[view]++;
            }
        }
        for (int view = 0; view < 18; view++)
            assert_in_range(counts[view], 60, 140); // 100 expected
        close_feed(&self);
    }
}

TEST(each_sample_is_in_one_fold_and_each_class_is_spread_evenly) {
    int held[100] = {0}, by_class[10][7] = {{0}};
    for (int fold = 0; fold < 7; fold++) {
        char choice[] = "data.fold=0";
        choice[10] = (char)('0' + fold);
        feed self;
        open_feed(&self, 0, WITH("data.folds=7", choice));
        const sb_samples *train = &self.dataset.split[SB_TRAIN_SPLIT], *rest = &self.dataset.split[SB_VALIDATION_SPLIT];
        int seen[100] = {0};
        assert_in_range(rest->count, 14, 15);
        for (int64_t i = 0; i < rest->count; i++) {
            held[rest->numbers[i]]++;
            seen[rest->numbers[i]]++;
            by_class[rest->source->labels[rest->numbers[i]]][fold]++;
        }
        for (int64_t i = 0; i < train->count; i++)
            seen[train->numbers[i]]++;
        for (int i = 0; i < 100; i++)
            assert_int_equal(seen[i], 1);
        close_feed(&self);
    }
    for (int i = 0; i < 100; i++)
        assert_int_equal(held[i], 1);
    for (int i = 0; i < 10 * 7 * 7; i++)
        assert_true(by_class[i / 49][i / 7 % 7] <= by_class[i / 49][i % 7] + 1);
}

// Of the first channel, less the offset of 1 that the mean of -1 gives, in bytes.
static double mean_in(const sb_batch *batch, int64_t place, double x0, double y0, double x1, double y1) {
    double sum = 0;
    int count = 0;
    for (int64_t y = (int64_t)y0; y < (int64_t)ceil(y1); y++)
        for (int64_t x = (int64_t)x0; x < (int64_t)ceil(x1); x++, count++)
            sum += batch->images[((place * batch->rows + y) * batch->columns + x) * 3] - 1;
    return 255 * sum / count;
}

static void expect_zero_just_outside_the_extent(const sb_batch *batch, int64_t place) {
    const float *pixel = batch->images + place * batch->rows * batch->columns * 3;
    for (int64_t i = 0; i < batch->rows * batch->columns * 3; i++) {
        bool inside = i / 3 / batch->columns < batch->extents[place].rows &&
                      i / 3 % batch->columns < batch->extents[place].columns;
        CHECK(inside ? pixel[i] >= 1 : pixel[i] == 0, "value %lld of the canvas is %g", (long long)i, pixel[i]);
    }
}

// The noise has a mean of 48, and a figure adds at least 64. Each kind touches the middle of its box's four sides.
static void expect_figure_at(const sb_batch *batch, int64_t place, const float *box) {
    double x = (box[0] + box[2]) / 2, y = (box[1] + box[3]) / 2;
    double dx = (box[2] - box[0]) / 10, dy = (box[3] - box[1]) / 10;
    const double ends[] = {mean_in(batch, place, box[0] + 1, y - dy, box[0] + 2 * dx, y + dy),
                           mean_in(batch, place, box[2] - 2 * dx, y - dy, box[2] - 1, y + dy),
                           mean_in(batch, place, x - dx, box[1] + 1, x + dx, box[1] + 2 * dy),
                           mean_in(batch, place, x - dx, box[3] - 2 * dy, x + dx, box[3] - 1)};
    for (int i = 0; i < 4; i++)
        CHECK(ends[i] > 75, "sample %d has no figure at side %d of its box", batch->samples[place], i);
}

TEST(a_detection_batch_has_its_images_on_one_canvas_and_the_boxes_on_the_figures) {
    feed self;
    open_feed(&self, 28,
              WITH(DETECTION, "data.augment=[{resize: [64, 90]}, flip]", "data.max_size=120", "train.batch_size=3"));
    int empty = 0, capped = 0, small = 0, boxes = 0;
    sb_extent largest = sb_largest_canvas(&self.sampler, SB_TRAIN_SPLIT);
    for (int step = 0; step < 28; step++) {
        const sb_batch *batch = next_batch(&self);
        sb_extent needed = {0};
        for (int64_t place = 0; place < batch->count; place++) {
            sb_extent extent = batch->extents[place];
            int64_t shorter = sb_min(extent.rows, extent.columns), longer = sb_max(extent.rows, extent.columns);
            assert_true(longer <= 120 && (shorter == 64 || shorter == 90 || longer == 120));
            capped += shorter > 64 && shorter < 90;
            small += shorter == 64;
            needed = (sb_extent){sb_max(needed.rows, extent.rows), sb_max(needed.columns, extent.columns)};
            expect_zero_just_outside_the_extent(batch, place);

            const sb_coco_image *truth = &self.dataset.split[SB_TRAIN_SPLIT].truth.images[batch->samples[place]];
            for (int64_t i = 0; i < self.dataset.most_boxes; i++) {
                const float *box = batch->boxes + (place * self.dataset.most_boxes + i) * SB_BOX_FLOATS;
                assert_true(box[4] == (i < truth->box_count ? (float)truth->boxes[i].label : -1));
                if (i < truth->box_count)
                    expect_figure_at(batch, place, box);
            }
            empty += truth->box_count == 0;
            boxes += (int)truth->box_count;
        }
        assert_int_equal(batch->rows, sb_round_up(needed.rows, 32));
        assert_int_equal(batch->columns, sb_round_up(needed.columns, 32));
        assert_true(batch->rows <= largest.rows && batch->columns <= largest.columns);
    }
    assert_true(empty > 0 && capped > 0 && boxes > 100);
    assert_in_range(small, 25, 55); // of 80
    close_feed(&self);
}

static void expect_same_outline(const feed *self, const sb_batch *a, const sb_batch *b) {
    assert_true(a->count == b->count && a->rows == b->rows && a->columns == b->columns);
    assert_memory_equal(a->samples, b->samples, (size_t)a->count * sizeof(int32_t));
    assert_memory_equal(a->extents, b->extents, (size_t)a->count * sizeof(sb_extent));
    assert_memory_equal(a->boxes, b->boxes, (size_t)(a->count * self->dataset.most_boxes) * 5 * sizeof(float));
}

TEST(workers_change_no_bit_of_a_batch_and_any_step_can_be_outlined_alone) {
    feed alone, helped;
    open_feed(&alone, 8, WITH(DETECTION, "data.augment=[{resize: [40, 70]}, flip]", "data.workers=0"));
    open_feed(&helped, 8, WITH(DETECTION, "data.augment=[{resize: [40, 70]}, flip]", "data.workers=5"));
    for (int step = 0; step < 8; step++) {
        const sb_batch *a = next_batch(&alone), *b = next_batch(&helped);
        expect_same_outline(&alone, a, b);
        assert_memory_equal(a->images, b->images, (size_t)(a->count * a->rows * a->columns) * 3 * sizeof(float));

        sb_batch outline;
        sb_epoch_order order;
        OK(sb_batch_allocate(&alone.sampler, &outline));
        OK(sb_epoch_order_allocate(&alone.sampler, &order));
        sb_outline_training_batch(&alone.sampler, step, &order, &outline);
        expect_same_outline(&alone, a, &outline);
        sb_free(order.samples);
        sb_batch_release(&outline);
    }
    close_feed(&alone);
    close_feed(&helped);
}

TEST(a_held_out_split_has_the_truth_of_its_own_samples) {
    feed self;
    open_feed(&self, 0, WITH(DETECTION, "data.validation=0.25"));
    const sb_samples *held = &self.dataset.split[SB_VALIDATION_SPLIT];
    assert_int_equal(held->truth.image_count, 10);
    OK(sb_loader_create_for_test(&self.sampler, SB_VALIDATION_SPLIT, 4, 1, 3, &self.loader));
    for (int first = 4; first < 10; first += 4) {
        const sb_batch *batch = next_batch(&self);
        assert_true(batch->first == first && batch->count == sb_min(4, 10 - first));
        for (int64_t place = 0; place < batch->count; place++) {
            const sb_coco_image *image = &held->truth.images[first + place];
            double scale = (double)batch->extents[place].rows / (double)image->rows;
            assert_int_equal(image->id, batch->samples[place] + 1);
            assert_int_equal(sb_min(batch->extents[place].rows, batch->extents[place].columns), 48);
            for (const sb_coco_box *box = image->boxes; box < image->boxes + image->box_count; box++)
                assert_true(mean_in(batch, place, box->x * scale, box->y * scale, (box->x + box->width - 2) * scale,
                                    (box->y + box->height - 2) * scale) > 62);
        }
    }
    close_feed(&self);
}

// A source that counts its reads, and fails at the samples from 21.
static sb_image_reader *honest_reader;
static atomic_int reads, readers, most_readers;

static sb_status read_slowly(const sb_source *source, int32_t sample, sb_image *image) {
    reads++;
    int now = ++readers;
    if (now > most_readers)
        most_readers = now;
    usleep(sample == 21 ? 20000 : 1000);
    readers--;
    return sample < 21 ? honest_reader(source, sample, image) : SB_FAIL(SB_INVALID, "sample %d is spoilt", sample);
}

static void open_slow_feed(feed *self, sb_data_split split, const char *workers) {
    open_feed(self, 0, WITH(DETECTION, "data.size=128", "data.shuffle=false", "train.batch_size=4", workers));
    honest_reader = self->dataset.stored[split].read;
    self->dataset.stored[split].read = read_slowly;
    reads = most_readers = 0;
}

TEST(a_failure_on_any_thread_surfaces_at_its_step_as_that_of_the_first_sample) {
    static const char *const workers[] = {"data.workers=0", "data.workers=1", "data.workers=6"};
    for (int i = 0; i < SB_COUNT(workers); i++) {
        feed self;
        open_slow_feed(&self, SB_TRAIN_SPLIT, workers[i]);
        OK(sb_loader_create(&self.sampler, 3, 10, &self.loader));
        const sb_batch *batch;
        for (int step = 3; step < 5; step++)
            assert_int_equal(next_batch(&self)->step, step);
        FAILS_WITH(sb_loader_next(self.loader, &batch), "sample 21 is spoilt");
        close_feed(&self);
    }
}

TEST(workers_go_only_two_batches_ahead) {
    feed self;
    open_slow_feed(&self, SB_TRAIN_SPLIT, "data.workers=3");
    OK(sb_loader_create(&self.sampler, 0, 1000, &self.loader));
    next_batch(&self);
    for (int i = 0; i < 10000 && reads < 12; i++)
        usleep(1000);
    usleep(30000);
    assert_int_equal(reads, 12);
    close_feed(&self);
}

TEST(threads_share_the_samples_of_a_single_test_batch) {
    feed self;
    open_slow_feed(&self, SB_TEST_SPLIT, "data.workers=3");
    for (int attempt = 0; attempt < 1000 && most_readers < 2; attempt++) { // on a busy machine, threads start late
        sb_loader_destroy(self.loader);
        OK(sb_loader_create_for_test(&self.sampler, SB_TEST_SPLIT, 4, 0, 1, &self.loader));
        next_batch(&self);
        assert_true(sb_loader_seconds_waited(self.loader) > 0);
    }
    assert_true(most_readers >= 2);
    close_feed(&self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_epoch_has_every_sample_once_in_a_new_order),
        cmocka_unit_test(augmentation_gives_every_crop_and_flip_about_equally_often),
        cmocka_unit_test(each_sample_is_in_one_fold_and_each_class_is_spread_evenly),
        cmocka_unit_test(a_detection_batch_has_its_images_on_one_canvas_and_the_boxes_on_the_figures),
        cmocka_unit_test(workers_change_no_bit_of_a_batch_and_any_step_can_be_outlined_alone),
        cmocka_unit_test(a_held_out_split_has_the_truth_of_its_own_samples),
        cmocka_unit_test(a_failure_on_any_thread_surfaces_at_its_step_as_that_of_the_first_sample),
        cmocka_unit_test(workers_go_only_two_batches_ahead),
        cmocka_unit_test(threads_share_the_samples_of_a_single_test_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
