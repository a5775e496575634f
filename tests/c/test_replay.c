// The float64 truth on launches that no op writes yet, and the figures at the edges of float32.
#include <math.h>

#include "engine/kernels/reference/reference.h"
#include "engine/replay/accuracy.h"
#include "engine/replay/isolated_op.h"
#include "tests/c/trials.h"

static sb_status run_in_float64(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    (void)call;
    sb_arena arena = {0};
    sb_instruction instruction = {*launch};
    sb_op_output outputs[SB_MAX_OUTPUTS] = {0};
    double *truths[SB_MAX_OUTPUTS] = {0};
    for (int i = 0; i < launch->output_count; i++) {
        outputs[i].value.tensor = launch->out[i];
        truths[i] = allocate(&arena, sb_shape_count(&launch->out[i].shape), sizeof(double));
    }
    sb_program_op op = {
        .instructions = &instruction, .instruction_count = 1, .outputs = outputs, .output_count = launch->output_count};
    sb_isolated_op isolated;
    OK(sb_isolate_op(&arena, backend, &op, &isolated));
    OK(sb_run_isolated_in_float64(&isolated, truths));
    for (int i = 0; i < launch->output_count; i++) {
        const sb_tensor *out = &launch->out[i];
        for (int64_t index = 0; index < sb_shape_count(&out->shape); index++) {
            if (out->dtype == SB_F32)
                *sb_float_at(out, index) = (float)truths[i][index];
            else
                *sb_integer_at(out, index) = (int32_t)truths[i][index];
        }
    }
    sb_arena_release(&arena);
    return SB_OK;
}

static sb_status choose(const sb_backend *backend, const sb_launch *launch, const sb_choice *wish, sb_kernel *kernel) {
    (void)backend;
    (void)launch;
    (void)wish;
    *kernel = (sb_kernel){.run = run_in_float64, .choice.name = "float64"};
    return SB_OK;
}

TEST(the_truth_is_within_rounding_of_the_kernels_on_any_layout) {
    const course courses[] = {
        {make_product, 0, 30, 1e-3F}, {make_convolution, 0, 90, 1e-3F},
        {make_window, 0, 60, 1e-5F},  {make_gather, 0, 20, 1e-5F},
        {make_draws, 0, 4},
    };
    sb_backend *tuned, float64 = {choose};
    OK(sb_cpu_backend(sb_isa_best(), 1, &tuned));
    for (int i = 0; i < SB_COUNT(courses); i++)
        assert_int_equal(hold_to(tuned, &(contender){&float64}, 1, courses[i]), courses[i].end);
    sb_backend_destroy(tuned);
}

#define ACCURACY(result, ...)                                                                                          \
    sb_accuracy_of(result, SB_F32, (const double[]){__VA_ARGS__}, SB_COUNT(((const double[]){__VA_ARGS__})))
#define FLOATS(...) ((const float[]){__VA_ARGS__})

TEST(a_small_element_is_measured_in_the_ulps_of_its_tensor) {
    sb_accuracy accuracy = ACCURACY(FLOATS(2, -2, 0x1p-21F), 2, -2, 0);
    assert_true(accuracy.differing == 1 && accuracy.worst_at == 2 && accuracy.worst_ulps == 4);
    accuracy = ACCURACY(FLOATS(1, 1024), 1 + 0x1p-25, 1024 + 0x1p-15);
    assert_true(accuracy.differing == 0 && accuracy.worst_at == 1 && accuracy.worst_ulps == 0.25);
    accuracy = ACCURACY(FLOATS(0x1p-147F), 0x1p-149);
    assert_true(accuracy.worst_ulps == 3 && accuracy.error == 3);
}

TEST(zeros_nans_and_overflow_have_figures_too) {
    sb_accuracy accuracy = ACCURACY(FLOATS(-0.0F, NAN, -INFINITY, INFINITY), 0, NAN, -INFINITY, 1e39);
    assert_true(accuracy.differing == 0 && accuracy.worst_at == -1 && accuracy.worst_ulps == 0 && accuracy.error == 0);
    accuracy = ACCURACY(FLOATS(1, NAN, 1), 1, 1, INFINITY);
    assert_true(accuracy.differing == 2 && accuracy.worst_at == 1 && isinf(accuracy.worst_ulps) &&
                isinf(accuracy.error));
    assert_true(isinf(ACCURACY(FLOATS(1e-20F), 0).error));
    assert_int_equal(sb_count_differing(FLOATS(0, NAN, 1), FLOATS(-0.0F, -NAN, 1), SB_F32, 3), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_truth_is_within_rounding_of_the_kernels_on_any_layout),
        cmocka_unit_test(a_small_element_is_measured_in_the_ulps_of_its_tensor),
        cmocka_unit_test(zeros_nans_and_overflow_have_figures_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
