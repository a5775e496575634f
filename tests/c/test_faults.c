// Faults planted in real runs, by a backend that spoils one output of one launch. The verdict must find them.
#include <math.h>

#include "base/vector/vector.h"
#include "compare/verdict.h"
#include "tests/c/support.h"

typedef struct {
    sb_backend backend;
    const sb_backend *honest;
    sb_primitive primitive;
    int64_t countdown; // launches of that primitive to let pass
    float (*spoil)(float value);
    bool at_smallest; // spoil the smallest element, not the largest
} saboteur;

static saboteur plot;

static sb_status run_spoiling(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    (void)backend;
    sb_kernel kernel;
    SB_TRY(plot.honest->choose(plot.honest, launch, NULL, &kernel));
    SB_TRY(kernel.run(plot.honest, launch, call));
    if (launch->primitive != plot.primitive || plot.countdown-- != 0)
        return SB_OK;
    float *values = launch->out[0].data, *chosen = values;
    for (int64_t i = 0; i < sb_shape_count(&launch->out[0].shape); i++)
        if (plot.at_smallest ? values[i] < *chosen : values[i] > *chosen)
            chosen = &values[i];
    *chosen = plot.spoil(*chosen);
    return SB_OK;
}

static sb_status choose(const sb_backend *backend, const sb_launch *launch, const sb_choice *wish, sb_kernel *kernel) {
    (void)backend;
    SB_TRY(plot.honest->choose(plot.honest, launch, wish, kernel));
    kernel->run = run_spoiling;
    return SB_OK;
}

static sb_status fingerprint(const sb_backend *backend, const sb_tensor *tensor, bool sketched,
                             sb_fingerprint_sums *sums, sb_call call) {
    (void)backend;
    return plot.honest->fingerprint(plot.honest, tensor, sketched, sums, call);
}

static void describe(const sb_backend *backend, sb_arena *arena, sb_entries *environment) {
    (void)backend;
    plot.honest->describe(plot.honest, arena, environment);
}

static float flip_a_bit(float value) {
    return sb_from_bits(sb_bits(value) ^ 1U << 19);
}

static float make_infinite(float value) {
    return value * INFINITY;
}

static sb_run *runs[2];
static sb_verdict verdict;

static int forget(void **state) {
    (void)state;
    sb_verdict_release(&verdict);
    sb_run_close(runs[0]);
    sb_run_close(runs[1]);
    runs[0] = runs[1] = NULL;
    return 0;
}

// Trains once honestly and once under the plot, and compares. Returns how the second run ended.
static sb_status sabotage(saboteur plan, sb_train_options options, const char *const *overrides) {
    forget(NULL);
    sb_backend *honest;
    sb_status status =
        options.mode ? sb_openblas_backend(sb_isa_best(), 1, &honest) : sb_cpu_backend(sb_isa_best(), 1, &honest);
    if (status == SB_UNSUPPORTED)
        skip();
    OK(status);
    plot = plan;
    plot.backend = (sb_backend){choose, fingerprint, describe, NULL};
    plot.honest = honest;

    sb_train_result result;
    options.run_path = scratch_path("honest.db");
    OK(train_fixture("small", NULL, honest, options, &result));
    OK(sb_run_open(options.run_path, &runs[0]));
    options.run_path = scratch_path("spoilt.db");
    status = train_fixture("small", overrides, &plot.backend, options, &result);
    OK(sb_run_open(options.run_path, &runs[1]));
    OK(sb_compare(runs[0], runs[1], 0, INT64_MAX, &verdict));
    sb_backend_destroy(honest);
    return status;
}

static void expect_finding(int index, int64_t step, sb_phase phase, const char *where, sb_cause cause) {
    CHECK(verdict.outcome == SB_DIVERGED && index < verdict.finding_count, "there is no finding in %s at step %d. %s",
          where, (int)step, verdict.notes.count ? verdict.notes.items[0] : "");
    const sb_finding *finding = &verdict.findings[index];
    assert_int_equal(finding->step, step);
    assert_string_equal(sb_phase_names[finding->phase], sb_phase_names[phase]);
    assert_string_equal(finding->where ? finding->where : "", where);
    assert_string_equal(sb_cause_names[finding->cause], sb_cause_names[cause]);
}

TEST(a_flipped_bit_is_traced_to_its_step_and_op) {
    // Each step has two convolutions, with one input gradient, two windows, and three products.
    static const struct {
        sb_primitive primitive;
        int countdown, step;
        sb_phase phase;
        const char *where;
    } cases[] = {
        {SB_CONVOLUTION, 0, 0, SB_PHASE_FORWARD, "conv1"},
        {SB_CONVOLUTION, 7, 3, SB_PHASE_FORWARD, "conv2"},
        {SB_WINDOW, 4, 2, SB_PHASE_FORWARD, "max_pool1"},
        {SB_PRODUCT, 14, 4, SB_PHASE_BACKWARD, "linear1"},
        {SB_CONVOLUTION_INPUT_GRADIENT, 3, 3, SB_PHASE_BACKWARD, "conv2"},
        {SB_CONVOLUTION_FILTER_GRADIENT, 23, 11, SB_PHASE_BACKWARD, "conv1"},
        {SB_RANDOM, 2, 0, SB_PHASE_SETUP, "conv2.weight"},
    };
    for (int i = 0; i < SB_COUNT(cases); i++) {
        OK(sabotage((saboteur){.primitive = cases[i].primitive, cases[i].countdown, flip_a_bit}, (sb_train_options){0},
                    NULL));
        expect_finding(0, cases[i].step, cases[i].phase, cases[i].where, SB_CAUSE_HARDWARE);
        assert_int_equal(verdict.finding_count, 1);
        assert_true(verdict.findings[0].size > 0 && verdict.findings[0].size < 0.1);
    }
}

TEST(a_flipped_bit_that_relu_swallows_is_a_note) {
    OK(sabotage((saboteur){.primitive = SB_CONVOLUTION, 5, flip_a_bit, .at_smallest = true}, (sb_train_options){0},
                NULL));
    assert_int_equal(verdict.outcome, SB_IDENTICAL);
    CHECK(verdict.notes.count == 1, "there is no note");
    assert_non_null(strstr(verdict.notes.items[0], "step 2 an output of conv2"));
}

TEST(a_swallowed_bit_does_not_take_the_blame_for_a_real_cause_in_the_same_step) {
    OK(sabotage((saboteur){.primitive = SB_CONVOLUTION, 1, flip_a_bit, .at_smallest = true}, (sb_train_options){0},
                (const char *[]){"train.optimizer.lr=0.06", NULL}));
    expect_finding(0, 0, SB_PHASE_OPTIMIZER, "conv1.weight", SB_CAUSE_HYPERPARAMETER);
}

TEST(a_later_cause_is_found_behind_a_fault) {
    OK(sabotage((saboteur){.primitive = SB_CONVOLUTION, 2, flip_a_bit}, (sb_train_options){0},
                (const char *[]){"train.schedule.gamma=0.25", NULL}));
    expect_finding(0, 1, SB_PHASE_FORWARD, "conv1", SB_CAUSE_HARDWARE);
    expect_finding(1, 5, SB_PHASE_OPTIMIZER, "", SB_CAUSE_HYPERPARAMETER);
    assert_int_equal(verdict.finding_count, 2);
}

TEST(a_vendor_kernel_that_does_not_repeat_is_a_race) {
    OK(sabotage((saboteur){.primitive = SB_CONVOLUTION, 3, flip_a_bit}, (sb_train_options){.mode = SB_MODE_VENDOR},
                NULL));
    expect_finding(0, 1, SB_PHASE_FORWARD, "conv2", SB_CAUSE_RACE);
}

// The last evaluation's product comes after 12 steps' 36 and the first evaluation's 2.
TEST(equal_training_with_another_metric_is_not_identical) {
    OK(sabotage((saboteur){.primitive = SB_PRODUCT, 38, flip_a_bit}, (sb_train_options){0}, NULL));
    assert_memory_equal(&runs[0]->digest, &runs[1]->digest, sizeof(sb_digest));
    expect_finding(0, 11, SB_PHASE_EVALUATION, "test_loss", SB_CAUSE_HARDWARE);
}

TEST(without_ops_on_record_the_step_and_phase_are_still_found) {
    OK(sabotage((saboteur){.primitive = SB_CONVOLUTION_INPUT_GRADIENT, 3, flip_a_bit},
                (sb_train_options){.detail.level = SB_DETAIL_STEPS}, NULL));
    expect_finding(0, 3, SB_PHASE_BACKWARD, "", SB_CAUSE_HARDWARE);
    assert_non_null(strstr(verdict.findings[0].capture, "--detail ops:3:4"));
}

TEST(an_infinite_gradient_stops_the_run_before_the_update) {
    FAILS_WITH(
        sabotage((saboteur){.primitive = SB_CONVOLUTION_INPUT_GRADIENT, 3, make_infinite}, (sb_train_options){0}, NULL),
        "step 3: the gradient is not finite. The first op to make a NaN or Inf was conv2 (conv, backward), in 1 of");
    assert_int_equal(runs[1]->ending.state, SB_RUN_FAILED);
    expect_finding(0, 3, SB_PHASE_BACKWARD, "conv2", SB_CAUSE_HARDWARE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_flipped_bit_is_traced_to_its_step_and_op, forget),
        cmocka_unit_test_teardown(a_flipped_bit_that_relu_swallows_is_a_note, forget),
        cmocka_unit_test_teardown(a_swallowed_bit_does_not_take_the_blame_for_a_real_cause_in_the_same_step, forget),
        cmocka_unit_test_teardown(a_later_cause_is_found_behind_a_fault, forget),
        cmocka_unit_test_teardown(a_vendor_kernel_that_does_not_repeat_is_a_race, forget),
        cmocka_unit_test_teardown(equal_training_with_another_metric_is_not_identical, forget),
        cmocka_unit_test_teardown(without_ops_on_record_the_step_and_phase_are_still_found, forget),
        cmocka_unit_test_teardown(an_infinite_gradient_stops_the_run_before_the_update, forget),
    };
    return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
