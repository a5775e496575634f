// Whole runs, through the library.
#include <fenv.h>
#include <math.h>
#include <stdio.h>

#include "base/fpu.h"
#include "engine/data/loader.h"
#include "engine/kernels/known_answers.h"
#include "tests/c/support.h"

TEST(the_reference_kernels_give_the_pinned_digests) {
    sb_backend *backend;
    OK(sb_reference_backend(&backend));
    expect_pinned("residual", backend, NULL);
    expect_pinned("small", backend, NULL);
    sb_backend_destroy(backend);
}

TEST(the_known_answers_are_the_reference_kernels) {
    sb_backend *backend;
    OK(sb_reference_backend(&backend));
    OK(sb_check_known_answers(backend));
    sb_backend_destroy(backend);
}

TEST(the_tuned_kernels_give_the_pinned_digests) {
    sb_isa isa = isa_or_skip(state);
    static const char *const workers[][2] = {{"data.workers=0"}, {"data.workers=1"}, {"data.workers=3"}};
    for (int threads = 1; threads <= 3; threads++) {
        sb_backend *backend;
        OK(sb_cpu_backend(isa, threads, &backend));
        expect_pinned("residual", backend, workers[threads - 1]);
        sb_backend_destroy(backend);
    }
}

TEST(the_callers_rounding_mode_changes_nothing_and_is_kept) {
    fesetround(FE_UPWARD);
    sb_backend *backend;
    OK(sb_cpu_backend(sb_isa_best(), 2, &backend));
    expect_pinned("residual", backend, NULL);
    sb_backend_destroy(backend);
    volatile float one = 1, tiny = 1e-20F;
    assert_true(one + tiny > 1);
    fesetround(FE_TONEAREST);
}

TEST(denormals_survive_a_caller_who_flushes_them) {
    enum { COUNT = 1 << 17 };
#if defined(__x86_64__)
    const sb_fpu_state flushing = 0x9FC0;
#else
    const sb_fpu_state flushing = 1 << 24;
#endif
    static float in[COUNT], out[COUNT];
    for (int i = 0; i < COUNT; i++)
        in[i] = 0x1p-70F;
    sb_launch launch = {.primitive = SB_MAP, .formula = SB_FORMULA_square, .input_count = 1, .output_count = 1};
    launch.in[0] = sb_dense(in, SB_F32, SB_SHAPE(COUNT));
    launch.out[0] = sb_dense(out, SB_F32, SB_SHAPE(COUNT));

    sb_fpu_state found = sb_fpu_enter();
    sb_fpu_leave(flushing);
    sb_backend *backend;
    OK(sb_cpu_backend(sb_isa_best(), 3, &backend));
    OK(sb_launch_once(backend, &launch, NULL, NULL));
    volatile float small = 0x1p-70F, flushed = small * small;
    sb_fpu_leave(found);
    assert_true(flushed == 0);
    for (int i = 0; i < COUNT; i++)
        assert_true(out[i] == 0x1p-140F);
    sb_backend_destroy(backend);
}

typedef struct {
    sb_config config;
    sb_dataset dataset;
    sb_sampler sampler;
    sb_loader *loader;
} feed;

static void open_feed(feed *self, const char *augment, int64_t steps) {
    OK(sb_config_load(FIXTURES "/small.yaml", &augment, 1, &self->config));
    OK(sb_dataset_load(&self->config.data, &self->dataset));
    OK(sb_sampler_start(&self->sampler, &self->config.data, &self->dataset, 16, 5));
    OK(sb_loader_create(&self->sampler, 3, 0, steps, &self->loader));
}

static void close_feed(feed *self) {
    sb_loader_destroy(self->loader);
    sb_dataset_release(&self->dataset);
    sb_config_release(&self->config);
}

TEST(each_epoch_has_every_sample_once_in_a_new_order) {
    feed self;
    open_feed(&self, "data.augment=[]", 1000); // and is closed with most of them still to come
    int32_t orders[2][100];
    for (int epoch = 0; epoch < 2; epoch++) {
        int seen[100] = {0}, count = 0;
        for (int step = 0; step < 7; step++) {
            const sb_batch *batch = sb_loader_next(self.loader);
            assert_int_equal(batch->epoch, epoch);
            assert_int_equal(batch->count, step < 6 ? 16 : 4);
            for (int64_t i = 0; i < batch->count; i++) {
                assert_int_equal(seen[batch->samples[i]]++, 0);
                assert_int_equal(batch->labels[i], self.dataset.split[SB_TRAIN_SPLIT].labels[batch->samples[i]]);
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
        open_feed(&self, lists[list], 126);
        int counts[18] = {0};
        for (int step = 0; step < 126; step++) {
            const sb_batch *batch = sb_loader_next(self.loader);
            for (int64_t i = 0; i < batch->count; i++) {
                const uint8_t *stored = self.dataset.split[SB_TRAIN_SPLIT].pixels + 144 * (int64_t)batch->samples[i];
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

static void count_task(void *context, int64_t task, int thread) {
    ((int *)context)[task] += thread >= 0 && thread < 7;
}

TEST(the_pool_runs_every_task_once) {
    sb_pool *pool;
    OK(sb_pool_create(7, &pool));
    for (int job = 0; job < 3000; job++) {
        int runs[20] = {0}, count = job % 20;
        sb_pool_run(pool, count, count_task, runs);
        for (int task = 0; task < 20; task++)
            assert_int_equal(runs[task], task < count);
    }
    sb_pool_destroy(pool);
}

// An argument is a pattern of tests to leave out.
int main(int count, char **words) {
    if (count > 1)
        cmocka_set_skip_filter(words[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_kernels_give_the_pinned_digests),
        cmocka_unit_test(the_known_answers_are_the_reference_kernels),
        ON_EVERY_ISA(the_tuned_kernels_give_the_pinned_digests),
        cmocka_unit_test(the_callers_rounding_mode_changes_nothing_and_is_kept),
        cmocka_unit_test(denormals_survive_a_caller_who_flushes_them),
        cmocka_unit_test(each_epoch_has_every_sample_once_in_a_new_order),
        cmocka_unit_test(augmentation_gives_every_crop_and_flip_about_equally_often),
        cmocka_unit_test(the_pool_runs_every_task_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
