// Our elementary functions against MPFR. With the argument "all", exp and log are tried on every float.
#include <math.h>

#include <mpfr.h>

#include "engine/math/elementary.h"
#include "engine/math/host.h"
#include "tests/c/support.h"

enum { PRECISION = 128 };
static uint32_t stride = 20011;

// The error in units of the last place of a number of `digits` bits, none smaller than 2^least_exponent.
static double ulps(double got, mpfr_t exact, int digits, int least_exponent) {
    long exponent = mpfr_zero_p(exact) ? least_exponent : sb_max(mpfr_get_exp(exact) - digits, least_exponent);
    mpfr_sub_d(exact, exact, got, MPFR_RNDN);
    mpfr_mul_2si(exact, exact, -exponent, MPFR_RNDN);
    return fabs(mpfr_get_d(exact, MPFR_RNDN));
}

static void hold_to_mpfr(const char *name, float (*ours)(float), double (*rough)(double),
                         int (*exact)(mpfr_t, const mpfr_t, mpfr_rnd_t)) {
    MPFR_DECL_INIT(value, PRECISION);
    double worst = 0;
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += stride) {
        float x = sb_from_bits((uint32_t)bits), got = ours(x);
        // MPFR would take hours over every float, so there it only judges what libm's double says might be the worst.
        double estimate = rough(x);
        if (stride == 1 && (got == (float)estimate || (isnan(got) && isnan(estimate)) ||
                            fabs(got - estimate) < 0.99 * worst * ldexp(1, (int)sb_max(ilogb(estimate) - 23, -149))))
            continue;
        mpfr_set_flt(value, x, MPFR_RNDN);
        exact(value, value, MPFR_RNDN);
        float nearest = mpfr_get_flt(value, MPFR_RNDN);
        if (!isfinite(nearest) || !isfinite(got)) {
            CHECK(got == nearest || (isnan(got) && isnan(nearest)), "%s(%a) is %a, not %a", name, x, got, nearest);
            continue;
        }
        double error = ulps(got, value, 24, -149);
        CHECK(error < 1, "%s(%a) is %a, which is %.2f ULP off", name, x, got, error);
        worst = fmax(worst, error);
    }
    print_message("%s: at worst %.3f ULP\n", name, worst);
}

TEST(exp_is_within_one_ulp) {
    hold_to_mpfr("exp", sb_exp, exp, mpfr_exp);
}

TEST(log_is_within_one_ulp) {
    hold_to_mpfr("log", sb_log, log, mpfr_log);
}

TEST(exp_and_log_are_right_at_the_edges) {
    assert_true(sb_exp(0) == 1 && sb_exp(-0.0F) == 1 && sb_exp(-INFINITY) == 0 && sb_exp(INFINITY) == INFINITY);
    assert_true(isfinite(sb_exp(0x1.62e42ep6F)) && isinf(sb_exp(0x1.62e430p6F)));
    assert_true(sb_exp(-103.5F) == 0x1p-149F && isnan(sb_exp(NAN)));
    assert_int_equal(sb_bits(sb_log(1)), 0);
    assert_true(sb_log(0) == -INFINITY && sb_log(-0.0F) == -INFINITY && sb_log(INFINITY) == INFINITY);
    assert_true(isnan(sb_log(-1)) && isnan(sb_log(-INFINITY)) && isnan(sb_log(NAN)));
}

static double worst_in_float64(double (*ours)(double), int (*exact)(mpfr_t, const mpfr_t, mpfr_rnd_t), double x,
                               double worst) {
    MPFR_DECL_INIT(value, PRECISION);
    mpfr_set_d(value, x, MPFR_RNDN);
    exact(value, value, MPFR_RNDN);
    double error = ulps(ours(x), value, 53, -1074);
    CHECK(error < 1, "at %a the error is %.2f ULP", x, error);
    return fmax(worst, error);
}

TEST(exp_and_log_in_float64_are_within_one_ulp) {
    double worst = 0;
    reseed(1);
    for (int i = 0; i < 10000; i++) {
        double unit = (double)(random_bits() >> 11) * 0x1p-53;
        worst = worst_in_float64(sb_exp64, mpfr_exp, i % 2 ? 1455 * unit - 746 : 4 * unit - 2, worst);
        worst = worst_in_float64(sb_log64, mpfr_log, ldexp(1 + unit, i % 2 ? i / 2 % 2098 - 1074 : i % 3 - 1), worst);
    }
    print_message("exp and log in float64: at worst %.3f ULP\n", worst);
    assert_true(sb_exp64(0) == 1 && sb_exp64(-INFINITY) == 0 && sb_exp64(709.9) == INFINITY && isnan(sb_exp64(NAN)));
    assert_true(sb_log64(1) == 0 && sb_log64(0) == -INFINITY && sb_log64(INFINITY) == INFINITY);
    assert_true(isnan(sb_log64(-1)) && isnan(sb_log64(NAN)) && sb_exp64(INFINITY) == INFINITY);
}

TEST(cos_pi_is_within_one_ulp) {
    MPFR_DECL_INIT(value, PRECISION);
    double worst = 0;
    for (int64_t i = 0, steps = 99991; i <= steps; i++) {
        double x = (double)i / (double)steps;
        mpfr_const_pi(value, MPFR_RNDN);
        mpfr_mul_d(value, value, x, MPFR_RNDN);
        mpfr_cos(value, value, MPFR_RNDN);
        worst = fmax(worst, ulps(sb_cos_pi(x), value, 53, -1074));
    }
    print_message("cos_pi: at worst %.3f ULP\n", worst);
    assert_true(worst < 1);
    assert_true(sb_cos_pi(0) == 1 && sb_cos_pi(0.5) == 0 && sb_cos_pi(1) == -1);
}

TEST(power_is_within_one_ulp) {
    static const double bases[] = {0.1, 0.5, 0.9, 0.95, 0.999, 0.99999, 1.01};
    MPFR_DECL_INIT(value, PRECISION);
    double worst = 0;
    for (int i = 0; i < SB_COUNT(bases); i++) {
        for (int64_t n = 0; n < 100000000 && fabs(log(bases[i]) * (double)n) < 660; n += 1 + n / 50) {
            mpfr_set_d(value, bases[i], MPFR_RNDN);
            mpfr_pow_ui(value, value, (unsigned long)n, MPFR_RNDN);
            worst = fmax(worst, ulps(sb_power(bases[i], n), value, 53, -1074));
        }
    }
    print_message("power: at worst %.3f ULP\n", worst);
    assert_true(worst < 1);
    assert_true(sb_power(0, 0) == 1 && sb_power(0, 3) == 0 && sb_power(0.9, 1000000) == 0 &&
                sb_power(10, 400) == INFINITY);
}

// x * x + c with x = 1 + 2^-12 and c = -(1 + 2^-11) is 2^-24 if fused, and 0 if the product is rounded first.
TEST(the_compiler_does_not_fuse_what_the_formulas_keep_apart) {
    sb_backend *backend;
    OK(sb_cpu_backend(isa_or_skip(state), 1, &backend));
    float zero = 0, x = 1 + 0x1p-12F, c = -(1 + 0x1p-11F), weight, momentum = -1;
    // Nesterov's momentum is gradient + momentum * buffer, unfused.
    sb_launch launch = {.primitive = SB_MAP,
                        .formula = SB_FORMULA_sgd_nesterov,
                        .input_count = 3,
                        .output_count = 2,
                        .constant = {0, 0, x}};
    float *operands[] = {&zero, &c, &x, &weight, &momentum};
    for (int i = 0; i < 5; i++)
        *(i < 3 ? &launch.in[i] : &launch.out[i - 3]) = sb_dense(operands[i], SB_F32, SB_SCALAR);
    OK(sb_launch_once(backend, &launch, NULL, NULL));
    assert_true(sb_fma(x, x, c) == 0x1p-24F);
    assert_true(momentum == 0);
    sb_backend_destroy(backend);
}

int main(int count, char **words) {
    if (count > 1 && sb_equal(words[1], "all"))
        stride = 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exp_is_within_one_ulp),
        cmocka_unit_test(log_is_within_one_ulp),
        cmocka_unit_test(exp_and_log_are_right_at_the_edges),
        cmocka_unit_test(exp_and_log_in_float64_are_within_one_ulp),
        cmocka_unit_test(cos_pi_is_within_one_ulp),
        cmocka_unit_test(power_is_within_one_ulp),
        ON_EVERY_ISA(the_compiler_does_not_fuse_what_the_formulas_keep_apart),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    mpfr_free_cache();
    return failed;
}
