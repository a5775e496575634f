#include <math.h>
#include <stdlib.h>

#include "base/vector/vector.h"
#include "tests/c/support.h"

static sb_fingerprint of(float *values, sb_shape shape) {
    sb_tensor tensor = sb_dense(values, SB_F32, shape);
    return sb_fingerprint_of(&tensor, true, sb_isa_best(), NULL);
}

TEST(layout_threads_and_instruction_set_change_nothing) {
    sb_isa isa = isa_or_skip(state);
    sb_pool *pool;
    OK(sb_pool_create(3, &pool));
    for (int trial = 0; trial < 60; trial++) {
        reseed((uint64_t)trial);
        sb_arena arena = {0};
        int64_t rows = ONE_OF(1, 4, 37), columns = ONE_OF(1, 16, 61);
        sb_tensor strided = sb_dense(NULL, trial % 4 ? SB_F32 : SB_I32, SB_SHAPE(rows, columns, ONE_OF(1, 15, 64)));
        strided.data = random_floats(&arena, random_layout(&strided));
        int64_t count = sb_shape_count(&strided.shape);
        if (trial % 3 == 0)
            ((float *)strided.data)[sb_offset_of(&strided, random_between(0, count - 1))] = trial % 2 ? NAN : -INFINITY;
        sb_tensor dense = sb_dense(allocate(&arena, count, sizeof(float)), strided.dtype, strided.shape);
        sb_read_elements(&strided, 0, count, dense.data);

        sb_fingerprint expected = sb_fingerprint_of(&dense, true, SB_ISA_SCALAR, NULL);
        assert_int_equal(expected.non_finite, trial % 3 == 0 && strided.dtype == SB_F32);
        sb_fingerprint got[] = {sb_fingerprint_of(&dense, true, isa, pool),
                                sb_fingerprint_of(&strided, true, isa, NULL)};
        assert_memory_equal(&got[0], &expected, sizeof expected);
        assert_memory_equal(&got[1], &expected, sizeof expected);
        sb_fingerprint unsketched = sb_fingerprint_of(&dense, false, isa, pool);
        assert_true(unsketched.hash == expected.hash && unsketched.non_finite == expected.non_finite);
        sb_arena_release(&arena);
    }
    sb_pool_destroy(pool);
}

TEST(every_nan_is_the_same_and_the_zeros_are_not) {
    float quiet[] = {1, NAN}, odd[] = {1, sb_from_bits(0xFF800001)}, infinite[] = {1, INFINITY}, zero[] = {0.0F},
          minus[] = {-0.0F};
    assert_true(of(quiet, SB_SHAPE(2)).hash == of(odd, SB_SHAPE(2)).hash);
    assert_true(of(quiet, SB_SHAPE(2)).hash != of(infinite, SB_SHAPE(2)).hash);
    assert_true(of(zero, SB_SHAPE(1)).hash != of(minus, SB_SHAPE(1)).hash);
    assert_true(of(quiet, SB_SHAPE(2)).sketch.norm == 1);
}

TEST(shape_and_dtype_count) {
    float zeros[6] = {0};
    sb_tensor integers = sb_dense(zeros, SB_I32, SB_SHAPE(6));
    const uint64_t hashes[] = {of(zeros, SB_SHAPE(6)).hash,
                               of(zeros, SB_SHAPE(5)).hash,
                               of(zeros, SB_SHAPE(2, 3)).hash,
                               of(zeros, SB_SHAPE(3, 2)).hash,
                               of(zeros, SB_SHAPE(1)).hash,
                               of(zeros, SB_SCALAR).hash,
                               sb_fingerprint_of(&integers, true, SB_ISA_SCALAR, NULL).hash};
    for (int i = 0; i < SB_COUNT(hashes); i++)
        for (int j = 0; j < i; j++)
            assert_true(hashes[i] != hashes[j]);
}

enum { SIDE = 64, COUNT = SIDE * SIDE, TRIALS = 1500 };

static void nudge(float *value, int ulps) {
    *value = sb_from_bits(sb_bits(*value) + (uint32_t)ulps);
}

static void swap(float *a, float *b) {
    float kept = *a;
    *a = *b;
    *b = kept;
}

// The changes that a plain sum or XOR would miss. i and j are apart by what is most likely to alias.
static void change(float *values, int kind, int64_t i, int64_t j) {
    switch (kind) {
    case 0: values[i] = sb_from_bits(sb_bits(values[i]) ^ 1U << random_between(0, 31)); break;
    case 1:
        values[i] = -values[i];
        values[j] = -values[j];
        break;
    case 2: swap(&values[i], &values[j]); break;
    case 3:
        nudge(&values[i], 1);
        nudge(&values[j], -1);
        break;
    case 4:
        for (int64_t k = 0; k < COUNT; k++)
            values[k] = -values[k];
        break;
    case 5:
        for (int64_t k = 0; k < COUNT; k++)
            if (k / SIDE < k % SIDE)
                swap(&values[k], &values[k % SIDE * SIDE + k / SIDE]);
        break;
    default:
        for (int64_t k = 0; k < 1024; k++) // two whole rows of the hash
            swap(&values[k], &values[k + 1024 * (1 + i % 3)]);
    }
}

TEST(structured_changes_change_the_hash) {
    reseed(3);
    int checked = 0;
    for (int trial = 0; trial < 7 * TRIALS; trial++) {
        static float before[COUNT], after[COUNT];
        for (int i = 0; trial % 100 == 0 && i < COUNT; i++) // random, sparse, and constant
            before[i] = trial % 300 == 0 ? random_float() : trial % 300 == 100 ? (float)(random_between(0, 2) == 0) : 1;
        memcpy(after, before, sizeof after);
        int64_t i = random_between(0, COUNT - 1);
        change(after, trial % 7, i, (i + ONE_OF(1, 2, 8, 16, SIDE, 1024, 2048)) % COUNT);
        if (memcmp((const char *)after, (const char *)before, sizeof after) == 0)
            continue;
        checked++;
        CHECK(of(before, SB_SHAPE(SIDE, SIDE)).hash != of(after, SB_SHAPE(SIDE, SIDE)).hash, "trial %d collides",
              trial);
    }
    assert_true(checked > 5 * TRIALS);
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

TEST(the_sketch_estimates_the_distance_from_one_ulp_upwards) {
    enum { LENGTH = 16384, KINDS = 4, RUNS = 300 };
    static const char *const kinds[KINDS] = {"one ULP in one element", "rounding everywhere", "one channel of 32",
                                             "unrelated"};
    static float a[LENGTH], b[LENGTH];
    reseed(4);
    for (int kind = 0; kind < KINDS; kind++) {
        double ratios[RUNS];
        for (int run = 0; run < RUNS; run++) {
            double distance = 0, norm = 0;
            int64_t chosen = random_between(0, LENGTH - 1);
            for (int i = 0; i < LENGTH; i++) {
                b[i] = a[i] = random_float();
                nudge(&b[i], kind == 0 ? i == chosen : kind == 1 ? (int)random_between(-1, 1) : 0);
                b[i] = kind == 3 || (kind == 2 && i % 32 == chosen % 32) ? random_float() : b[i];
                distance += ((double)a[i] - b[i]) * ((double)a[i] - b[i]);
                norm += (double)a[i] * a[i];
            }
            sb_fingerprint first = of(a, SB_SHAPE(LENGTH)), second = of(b, SB_SHAPE(LENGTH));
            assert_true(fabs(first.sketch.norm - sqrt(norm)) < 1e-12 * sqrt(norm));
            ratios[run] = sb_sketch_distance(&first.sketch, &second.sketch) / sqrt(distance / norm);
        }
        qsort(ratios, RUNS, sizeof ratios[0], compare_doubles);
        double low = ratios[RUNS / 100], high = ratios[RUNS - 1 - RUNS / 100];
        print_message("%s: 98%% of estimates are %.2f to %.2f of the truth\n", kinds[kind], low, high);
        assert_true(low > 0.25 && high < 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_EVERY_ISA(layout_threads_and_instruction_set_change_nothing),
        cmocka_unit_test(every_nan_is_the_same_and_the_zeros_are_not),
        cmocka_unit_test(shape_and_dtype_count),
        cmocka_unit_test(structured_changes_change_the_hash),
        cmocka_unit_test(the_sketch_estimates_the_distance_from_one_ulp_upwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
