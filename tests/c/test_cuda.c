// The CUDA backend, on the first GPU or on the stand-in. Usage: test_cuda [PART PARTS], which takes that share of the
// random trials, and every other test.
#include <math.h>
#include <stdlib.h>

#include "base/modules.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/known_answers.h"
#include "tests/c/trials.h"

static int64_t part = 0, parts = 1;

static course share_of(maker *make, int trials, bool tidy) {
    return (course){make, (int)sb_part_start(trials, parts, part), (int)sb_part_start(trials, parts, part + 1), 0,
                    tidy};
}

// The CPU's tuned kernels, which test_kernels holds to the reference, can answer for larger shapes.
static sb_backend *open_cpu(void) {
    sb_backend *cpu;
    OK(sb_cpu_backend(sb_isa_best(), 2, &cpu));
    return cpu;
}

static void equal_the_reference(maker *make, int trials, int tidy_trials) {
    sb_backend *gpu = gpu_or_skip(SB_MODE_EXACT), *reference;
    OK(sb_reference_backend(&reference));
    hold_to(reference, &(contender){gpu}, 1, share_of(make, trials, false));
    hold_to(reference, &(contender){gpu}, 1, share_of(make, tidy_trials, true));
    sb_backend_destroy(reference);
    sb_backend_destroy(gpu);
}

TEST(products_equal_the_reference) {
    equal_the_reference(make_product, 120, 30);
}

TEST(convolutions_equal_the_reference) {
    equal_the_reference(make_convolution, 240, 60);
}

TEST(maps_equal_the_reference) {
    equal_the_reference(make_map, 6 * SB_FORMULA_COUNT, 3 * SB_FORMULA_COUNT);
}

TEST(reductions_equal_the_reference) {
    equal_the_reference(make_reduction, 3 * SB_LAYER_FORMULA_COUNT, 3 * SB_LAYER_FORMULA_COUNT);
}

TEST(windows_gathers_and_draws_equal_the_reference) {
    equal_the_reference(make_window, 150, 0);
    equal_the_reference(make_gather, 30, 0);
    equal_the_reference(make_draws, 18, 0);
}

TEST(sparse_products_and_scans_equal_the_reference) {
    equal_the_reference(make_sparse_product, 30, 0);
    equal_the_reference(make_scan, 20, 0);
}

// The first trials have the long sums. Each tile, and both ways to take their blocks, must meet them in every order.
TEST(every_tile_gives_the_same_bits) {
    sb_backend *gpu = gpu_or_skip(SB_MODE_EXACT), *cpu = open_cpu();
    for (const sb_choice *variant = gpu->variants; variant->name; variant++) {
        const contender one = {gpu, variant};
        hold_to(cpu, &one, 1, (course){make_product, 0, 3, .tidy = true});
        hold_to(cpu, &one, 1, (course){make_product, 1, 2});
        hold_to(cpu, &one, 1, (course){make_convolution, 2, 3, .tidy = true});
        if ((variant - gpu->variants) % 2 == 1)
            continue; // short sums have one block
        course products = share_of(make_product, 30, true), convolutions = share_of(make_convolution, 36, true);
        products.first = (int)sb_max(products.first, 3);
        convolutions.first = (int)sb_max(convolutions.first, 3);
        hold_to(cpu, &one, 1, products);
        hold_to(cpu, &one, 1, convolutions);
    }
    sb_backend_destroy(cpu);
    sb_backend_destroy(gpu);
}

// A shard's images start at any float. The tile was chosen without knowing that.
TEST(an_operand_off_its_alignment_is_read_singly) {
    sb_backend *gpu = gpu_or_skip(SB_MODE_EXACT), *cpu = open_cpu();
    sb_arena arena = {0};
    for (int shifted = 0; shifted < 3; shifted++) {
        sb_launch launch = {SB_PRODUCT, 2, 1};
        sb_tensor *operands[] = {&launch.in[0], &launch.in[1], &launch.out[0]};
        for (int i = 0; i < 3; i++)
            *operands[i] = sb_dense(random_floats(&arena, 65) + (i == shifted), SB_F32, SB_SHAPE(8, 8));
        float expected[64];
        OK(sb_launch_once(gpu, &launch, gpu->variants, NULL));
        const void *got = launch.out[0].data;
        launch.out[0].data = expected;
        OK(sb_launch_once(cpu, &launch, NULL, NULL));
        assert_memory_equal(got, expected, sizeof expected);
    }
    sb_arena_release(&arena);
    sb_backend_destroy(cpu);
    sb_backend_destroy(gpu);
}

TEST(fingerprints_equal_those_of_the_cpu) {
    static const int64_t lengths[] = {1, 3, 15, 16, 17, 1023, 1024, 1025, 16 * 1024 + 1, 300 * 1024 + 5};
    sb_backend *gpu = gpu_or_skip(SB_MODE_EXACT);
    for (int index = 0; index < 40; index++) {
        reseed((uint64_t)index);
        sb_arena arena = {0};
        int64_t rows = ONE_OF(1, 4, 37), columns = ONE_OF(1, 16, 61);
        sb_shape shape = index < SB_COUNT(lengths) ? SB_SHAPE(lengths[index]) : SB_SHAPE(rows, columns, ONE_OF(1, 15));
        sb_tensor tensor = sb_dense(NULL, index % 8 == 7 ? SB_I32 : SB_F32, shape);
        int64_t span = index < SB_COUNT(lengths) ? lengths[index] : random_layout(&tensor);
        float *values = tensor.data = random_floats(&arena, span + 1) + (index % 4 == 2);
        for (int64_t i = 0; i < span; i++) // of many sizes, or float64 would add them exactly in any order
            values[i] *= (float)(1LL << random_between(0, 40));
        for (int i = 0; index % 3 == 0 && i < 4; i++)
            values[random_between(0, span - 1)] = (const float[]){-NAN, INFINITY, 1e-42F, -0.0F}[i];
        for (int sketched = 0; sketched < 2; sketched++) {
            sb_fingerprint got, expected = sb_fingerprint_of(&tensor, sketched, SB_ISA_SCALAR, NULL);
            OK(sb_fingerprint_once(gpu, &tensor, sketched, &got));
            assert_memory_equal(&got, &expected, sizeof expected);
        }
        sb_arena_release(&arena);
    }
    sb_backend_destroy(gpu);
}

TEST(training_gives_the_pinned_digests) {
    sb_backend *gpu = gpu_or_skip(SB_MODE_EXACT);
    OK(sb_check_known_answers(gpu));
    expect_pinned("residual", gpu, NULL);
    expect_pinned("resnet", gpu, NULL);
    expect_pinned("mobilenet", gpu, NULL);
    expect_pinned("small", gpu, NULL);
    sb_backend_destroy(gpu);
}

TEST(a_tensor_beyond_32_bit_offsets_is_refused) {
    sb_backend *gpu = gpu_or_skip(SB_MODE_EXACT);
    sb_launch launch = {SB_MAP, 0, 1, .out = {sb_dense(NULL, SB_F32, SB_SHAPE(1 << 16, 1 << 15))},
                        .formula = SB_FORMULA_fill};
    sb_kernel kernel;
    FAILS_WITH(gpu->choose(gpu, &launch, NULL, &kernel), "raise train.shards");
    sb_backend_destroy(gpu);
}

// Random geometries may have no vendor's kernel, but most must.
static void agree_up_to_rounding(const char *library, maker *make) {
    if (!sb_has_module(library))
        skip();
    for (sb_mode mode = SB_MODE_VENDOR; mode < SB_MODE_COUNT; mode++) {
        sb_backend *gpu = gpu_or_skip(mode), *cpu = open_cpu();
        course tidy = share_of(make, 45, true), any = share_of(make, 45, false);
        tidy.first = (int)sb_max(tidy.first, 3); // past the long sums, which lose more
        any.first = (int)sb_max(any.first, 8);
        tidy.tolerance = any.tolerance = mode == SB_MODE_FAST ? 3e-2F : 1e-3F;
        assert_true(4 * hold_to(cpu, &(contender){gpu}, 1, tidy) >= 3 * (tidy.end - tidy.first));
        hold_to(cpu, &(contender){gpu}, 1, any);
        sb_backend_destroy(cpu);
        sb_backend_destroy(gpu);
    }
}

TEST(cublas_agrees_up_to_rounding) {
    agree_up_to_rounding("cublas", make_product);
}

TEST(cudnn_agrees_up_to_rounding) {
    agree_up_to_rounding("cudnn", make_convolution);
}

#define ON_GPU(test) ((struct CMUnitTest){#test " on a GPU", test})

int main(int count, char **words) {
    if (count == 3) {
        part = strtol(words[1], NULL, 10);
        parts = strtol(words[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        ON_GPU(products_equal_the_reference),
        ON_GPU(convolutions_equal_the_reference),
        ON_GPU(maps_equal_the_reference),
        ON_GPU(reductions_equal_the_reference),
        ON_GPU(windows_gathers_and_draws_equal_the_reference),
        ON_GPU(sparse_products_and_scans_equal_the_reference),
        ON_GPU(every_tile_gives_the_same_bits),
        ON_GPU(an_operand_off_its_alignment_is_read_singly),
        ON_GPU(fingerprints_equal_those_of_the_cpu),
        ON_GPU(training_gives_the_pinned_digests),
        ON_GPU(a_tensor_beyond_32_bit_offsets_is_refused),
        ON_GPU(cublas_agrees_up_to_rounding),
        ON_GPU(cudnn_agrees_up_to_rounding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
