// Every tuned kernel equals the reference bit for bit, on random shapes and strides, and writes nothing else.
#include "engine/kernels/contract.h"
#include "tests/c/trials.h"

static void equal_the_reference(void **state, maker *make, int trials) {
    sb_isa isa = isa_or_skip(state);
    sb_backend *reference, *tuned[2];
    OK(sb_reference_backend(&reference));
    OK(sb_cpu_backend(isa, 1, &tuned[0]));
    OK(sb_cpu_backend(isa, 3, &tuned[1]));
    hold_to(reference, (contender[]){{tuned[0]}, {tuned[1]}}, 2, (course){make, 0, trials});
    sb_backend_destroy(reference);
    sb_backend_destroy(tuned[0]);
    sb_backend_destroy(tuned[1]);
}

TEST(products_equal_the_reference) {
    equal_the_reference(state, make_product, 200);
}

TEST(convolutions_equal_the_reference) {
    equal_the_reference(state, make_convolution, 360);
}

TEST(convolutions_of_planes_equal_the_reference) {
    equal_the_reference(state, make_planar_convolution, 60);
}

TEST(depthwise_convolutions_equal_the_reference) {
    equal_the_reference(state, make_depthwise, 400);
}

TEST(maps_equal_the_reference) {
    equal_the_reference(state, make_map, 10 * SB_FORMULA_COUNT + 1);
}

TEST(reductions_equal_the_reference) {
    equal_the_reference(state, make_reduction, 8 * SB_LAYER_FORMULA_COUNT);
}

TEST(windows_equal_the_reference) {
    equal_the_reference(state, make_window, 300);
}

TEST(sparse_products_equal_the_reference) {
    equal_the_reference(state, make_sparse_product, 100);
}

TEST(draws_equal_the_reference) {
    equal_the_reference(state, make_draws, 20);
}

// Too slow for the reference as a whole. A row's result does not depend on the others, so some rows stand for all.
TEST(a_large_product_of_many_blocks_equals_the_reference_row_by_row) {
    sb_backend *reference, *tuned;
    OK(sb_reference_backend(&reference));
    OK(sb_cpu_backend(sb_isa_best(), 3, &tuned));
    reseed(1);
    trial self = {0};
    product_of(&self, 0, 331, 337, SB_LONGEST_CHAIN + 700);
    OK(sb_launch_once(tuned, &self.launch, NULL, NULL));
    for (int64_t row = 0; row < 331; row += 110) {
        float expected[337];
        sb_launch one = self.launch;
        one.in[0].data = (float *)one.in[0].data + row * one.in[0].stride[0];
        one.in[0].shape.size[0] = 1;
        one.out[0] = sb_dense(expected, SB_F32, SB_SHAPE(1, 337));
        OK(sb_launch_once(reference, &one, NULL, NULL));
        float got[337];
        sb_read_elements(&self.launch.out[0], row * 337, 337, got);
        assert_memory_equal(got, expected, sizeof got);
    }
    release_trial(&self);
    sb_backend_destroy(reference);
    sb_backend_destroy(tuned);
}

TEST(openblas_agrees_with_the_reference_up_to_rounding) {
    sb_backend *reference, *vendor;
    if (sb_openblas_backend(sb_isa_best(), 2, &vendor) == SB_UNSUPPORTED)
        skip();
    OK(sb_reference_backend(&reference));
    hold_to(reference, &(contender){vendor}, 1, (course){make_product, 0, 100, 1e-3F});
    hold_to(reference, &(contender){vendor}, 1, (course){make_convolution, 0, 180, 1e-3F});
    sb_backend_destroy(reference);
    sb_backend_destroy(vendor);
}

TEST(operands_that_do_not_fit_are_refused) {
    sb_launch product = {.primitive = SB_PRODUCT, .input_count = 2, .output_count = 1};
    product.in[0] = sb_dense(NULL, SB_F32, SB_SHAPE(2, 3));
    product.in[1] = sb_dense(NULL, SB_F32, SB_SHAPE(3, 4));
    product.out[0] = sb_dense(NULL, SB_F32, SB_SHAPE(2, 4));
    OK(sb_launch_check(&product));
    product.in[1].shape.size[0] = 5;
    FAILS_WITH(sb_launch_check(&product), "do not fit");

    sb_launch map = {.primitive = SB_MAP, .formula = SB_FORMULA_relu, .input_count = 1, .output_count = 1};
    map.in[0] = map.out[0] = sb_dense(NULL, SB_F32, SB_SHAPE(0, 3));
    FAILS_WITH(sb_launch_check(&map), "empty");
    map.out[0] = sb_dense(NULL, SB_F32, SB_SHAPE(2, 3));
    map.in[0] = sb_broadcast(sb_dense(NULL, SB_F32, SB_SHAPE(2)), SB_SHAPE(2, 3));
    FAILS_WITH(sb_launch_check(&map), "do not fit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_EVERY_ISA(products_equal_the_reference),
        ON_EVERY_ISA(convolutions_equal_the_reference),
        ON_EVERY_ISA(convolutions_of_planes_equal_the_reference),
        ON_EVERY_ISA(depthwise_convolutions_equal_the_reference),
        ON_EVERY_ISA(maps_equal_the_reference),
        ON_EVERY_ISA(reductions_equal_the_reference),
        ON_EVERY_ISA(windows_equal_the_reference),
        ON_EVERY_ISA(sparse_products_equal_the_reference),
        ON_EVERY_ISA(draws_equal_the_reference),
        cmocka_unit_test(a_large_product_of_many_blocks_equals_the_reference_row_by_row),
        cmocka_unit_test(openblas_agrees_with_the_reference_up_to_rounding),
        cmocka_unit_test(operands_that_do_not_fit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
