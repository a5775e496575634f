// The float32 functions that PyTorch's ops use, against MPFR, over floats spread across the whole range.
#include <math.h>

#include <mpfr.h>

#include "engine/math/functions.h"
#include "tests/c/support.h"

enum { PRECISION = 160, STRIDE = 400009 };

typedef void formula(const float *in, const float *constants, float *out);
typedef int unary(mpfr_t, const mpfr_t, mpfr_rnd_t);
typedef int binary(mpfr_t, const mpfr_t, const mpfr_t, mpfr_rnd_t);

// An infinity, a NaN and a zero's sign must be matched.
static double ulps(float got, mpfr_t exact) {
    float nearest = mpfr_get_flt(exact, MPFR_RNDN);
    if (!isfinite(nearest) || !isfinite(got) || mpfr_zero_p(exact))
        return sb_bits(got) == sb_bits(nearest) || (isnan(got) && isnan(nearest)) ? 0 : INFINITY;
    long exponent = sb_max(mpfr_get_exp(exact) - 24, -149);
    mpfr_sub_d(exact, exact, got, MPFR_RNDN);
    mpfr_mul_2si(exact, exact, -exponent, MPFR_RNDN);
    return fabs(mpfr_get_d(exact, MPFR_RNDN));
}

static int sigmoid(mpfr_t result, const mpfr_t x, mpfr_rnd_t rounding) {
    mpfr_neg(result, x, rounding);
    mpfr_exp(result, result, rounding);
    mpfr_add_ui(result, result, 1, rounding);
    return mpfr_ui_div(result, 1, result, rounding);
}

static const float edges[] = {0.0F,  -0.0F, 1,        -1,        2,   -2,     3,       -3,     0.5F,
                              -0.5F, 1000,  INFINITY, -INFINITY, NAN, 1e-45F, 0x1p24F, 3.4e38F};

// The edges, then floats of every size, then many where the functions bend.
static float sample(int index) {
    int spread = (int)(UINT32_MAX / STRIDE);
    if (index < SB_COUNT(edges))
        return edges[index];
    return index < spread ? sb_from_bits((uint32_t)index * STRIDE) : 11 * random_float();
}

TEST(unary_functions_keep_to_their_bounds) {
    static const struct {
        const char *name;
        formula *ours;
        unary *exact;
        double bound;
    } functions[] = {
        {"expm1", sb_formula_expm1, mpfr_expm1, 3},  {"log1p", sb_formula_log1p, mpfr_log1p, 3},
        {"sigmoid", sb_formula_sigmoid, sigmoid, 3}, {"tanh", sb_formula_tanh, mpfr_tanh, 3},
        {"erf", sb_formula_erf, mpfr_erf, 3},        {"erfc", sb_formula_erfc, mpfr_erfc, 6},
        {"log2", sb_formula_log2, mpfr_log2, 0.51},  {"log10", sb_formula_log10, mpfr_log10, 0.51},
        {"sin", sb_formula_sin, mpfr_sin, 0.51},     {"cos", sb_formula_cos, mpfr_cos, 0.51},
    };
    MPFR_DECL_INIT(value, PRECISION);
    for (int f = 0; f < SB_COUNT(functions); f++) {
        double worst = 0;
        reseed(1);
        for (int index = 0; index < 20000; index++) {
            float x = sample(index), got;
            functions[f].ours(&x, NULL, &got);
            mpfr_set_flt(value, x, MPFR_RNDN);
            functions[f].exact(value, value, MPFR_RNDN);
            double error = ulps(got, value);
            CHECK(error < functions[f].bound, "%s(%a) is %a, which is %.2f ULP off", functions[f].name, x, got, error);
            worst = fmax(worst, error);
        }
        print_message("%s: at worst %.2f ULP\n", functions[f].name, worst);
    }
}

static void hold_to_mpfr(const char *name, formula *ours, binary *exact) {
    MPFR_DECL_INIT(a, PRECISION);
    MPFR_DECL_INIT(b, PRECISION);
    reseed(1);
    for (int index = 0, count = SB_COUNT(edges); index < 20000; index++) {
        bool is_edge = index < count * count;
        float in[] = {sample(is_edge ? index / count : index), is_edge ? edges[index % count] : 5 * random_float()},
              got;
        ours(in, NULL, &got);
        mpfr_set_flt(a, in[0], MPFR_RNDN);
        mpfr_set_flt(b, in[1], MPFR_RNDN);
        exact(a, a, b, MPFR_RNDN);
        CHECK(ulps(got, a) < 0.51, "%s(%a, %a) is %a", name, in[0], in[1], got);
    }
}

TEST(pow_and_atan2_are_all_but_correctly_rounded) {
    hold_to_mpfr("pow", sb_formula_pow, mpfr_pow);
    hold_to_mpfr("atan2", sb_formula_atan2, mpfr_atan2);
}

// MPFR has no inverse, but erf must pass y within a few ULP of the answer.
TEST(erfinv_is_within_four_ulp) {
    MPFR_DECL_INIT(value, PRECISION);
    for (uint32_t bits = 0x00800000; bits < 0x3F800000;
         bits += bits < 0x3F7FFC00 ? sb_min(STRIDE, (0x3F800000 - bits) / 8) : 1) {
        float y = sb_from_bits(bits), x = sb_erfinv(y);
        for (int side = -1; side <= 1; side += 2) {
            mpfr_set_flt(value, sb_from_bits(sb_bits(x) + (uint32_t)(4 * side)), MPFR_RNDN);
            mpfr_erf(value, value, MPFR_RNDN);
            CHECK(mpfr_cmp_d(value, y) * side > 0 && sb_erfinv(-y) == -x, "erfinv(%a) is %a", y, x);
        }
    }
    assert_true(sb_erfinv(0) == 0 && sb_erfinv(-1) == -INFINITY && isnan(sb_erfinv(1.5F)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unary_functions_keep_to_their_bounds),
        cmocka_unit_test(pow_and_atan2_are_all_but_correctly_rounded),
        cmocka_unit_test(erfinv_is_within_four_ulp),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    mpfr_free_cache();
    return failed;
}
