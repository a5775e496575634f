// Whole runs, through the library.
#include <fenv.h>
#include <math.h>
#include <stdio.h>

#include "base/fpu.h"
#include "engine/kernels/known_answers.h"
#include "tests/c/support.h"

TEST(the_reference_kernels_give_the_pinned_digests) {
    sb_backend *backend;
    OK(sb_reference_backend(&backend));
    expect_pinned("residual", backend, NULL);
    expect_pinned("resnet", backend, NULL);
    expect_pinned("mobilenet", backend, NULL);
    expect_pinned("retinanet", backend, NULL);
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
        cmocka_unit_test(the_pool_runs_every_task_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
