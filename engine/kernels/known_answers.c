#include "engine/kernels/known_answers.h"

#include <math.h>

#include "base/integers.h"
#include "base/numbers.h"
#include "base/text.h"
#include "capture/record.h"
#include "engine/kernels/transfer.h"

typedef enum {
    END,
    ROW,
    TABLE,
    BIAS,
    A,
    B,
    C,
    LONG_A,
    LONG_B,
    SMALL_C,
    SCORES,
    PICKS,
    IMAGE,
    HALVED,
    RESULT,
    FILTER,
    THIN,
    STARTS,
    ENTRIES,
    STACK
} form;

static const sb_shape shapes[] = {
    [ROW] = {1, {1001}},          [TABLE] = {2, {1100, 12}},     [BIAS] = {1, {12}},
    [A] = {2, {36, 44}},          [B] = {2, {44, 12}},           [C] = {2, {36, 12}},
    [LONG_A] = {2, {3, 5201}},    [LONG_B] = {2, {5201, 5}},     [SMALL_C] = {2, {3, 5}},
    [SCORES] = {2, {9, 10}},      [PICKS] = {2, {9, 30}},        [IMAGE] = {4, {2, 9, 7, 8}},
    [HALVED] = {4, {2, 5, 4, 8}}, [RESULT] = {4, {2, 5, 4, 12}}, [FILTER] = {4, {12, 3, 3, 8}},
    [THIN] = {4, {8, 3, 3, 1}},   [STARTS] = {1, {11}},          [ENTRIES] = {1, {10}},
    [STACK] = {3, {2, 10, 19}}};

// Windows are 3 by 3, with a stride of 2 and a padding of 1.
typedef struct {
    const char *name;
    uint64_t answer; // the outputs' hashes, appended in turn
    sb_primitive primitive;
    form in[4], out[3];
    sb_formula formula;
    sb_combine combine;
} question;

static const question questions[] = {
    {"product", 0xBBD9C72895504652U, SB_PRODUCT, {A, B, BIAS}, {C}},
    {"convolution", 0xEFAF03F95459317EU, SB_CONVOLUTION, {IMAGE, FILTER, BIAS}, {RESULT}},
    {"long product", 0x64040FADE5C29AA4U, SB_PRODUCT, {LONG_A, LONG_B}, {SMALL_C}},
    {"input gradient", 0xCBD5625DD80EB4B4U, SB_CONVOLUTION_INPUT_GRADIENT, {RESULT, FILTER}, {IMAGE}},
    {"filter gradient", 0xEC2C572873744889U, SB_CONVOLUTION_FILTER_GRADIENT, {RESULT, IMAGE}, {FILTER}},
    {"depthwise convolution", 0xFA66D97406E4EED8U, SB_CONVOLUTION, {IMAGE, THIN}, {HALVED}},
    {"denormals", 0x1B844E0E6D2BE5F0U, SB_MAP, {ROW, ROW}, {ROW}, SB_FORMULA_multiply},
    {"unfused multiply and add", 0xD20E86723858107CU, SB_MAP, {ROW, ROW, ROW}, {ROW, ROW}, SB_FORMULA_sgd_nesterov},
    {"Adam", 0xB54FB68AA6D3661EU, SB_MAP, {ROW, ROW, ROW, ROW}, {ROW, ROW, ROW}, SB_FORMULA_adam},
    {"ReLU", 0x917215D75220A6E5U, SB_MAP, {ROW}, {ROW}, SB_FORMULA_relu},
    {"logarithm", 0xC0E5F55CEDC52FFBU, SB_MAP, {ROW, ROW, ROW}, {ROW}, SB_FORMULA_cross_entropy},
    {"sum of exponentials", 0xC35B62FF16EA4349U, SB_REDUCE, {TABLE, TABLE}, {BIAS}, SB_FORMULA_exp_difference, SB_SUM},
    {"maximum", 0x74EF54ADF03F130BU, SB_REDUCE, {TABLE}, {BIAS}, SB_FORMULA_copy, SB_MAXIMUM},
    {"max pooling", 0x35E4DFC56DE46054U, SB_WINDOW, {IMAGE}, {HALVED, HALVED}, .combine = SB_MAXIMUM},
    {"pooling gradient", 0x523C61754E769AE7U, SB_WINDOW_GRADIENT, {HALVED}, {IMAGE}, .combine = SB_MEAN_INSIDE},
    {"gather", 0x6CFFF2CBC69803ECU, SB_GATHER, {SCORES, PICKS}, {PICKS}},
    {"gather gradient", 0xA9878CEB94230D25U, SB_GATHER_GRADIENT, {PICKS, PICKS}, {SCORES}},
    {"sparse product", 0x58DFE77CC862BCBCU, SB_SPARSE_PRODUCT, {STARTS, ENTRIES, ENTRIES, STACK}, {STACK}},
    {"scan", 0xA761633055DA1A99U, SB_SCAN, {STACK}, {STACK}},
    {"GELU's gradient", 0x26FF0FCE2511FCECU, SB_MAP, {ROW, ROW}, {ROW}, SB_FORMULA_gelu_gradient},
    {"power", 0xC810B10C62572B29U, SB_MAP, {ROW, ROW}, {ROW}, SB_FORMULA_pow},
    {"random draws", 0x45569A487D3BC0B1U, SB_RANDOM, {END}, {ROW}},
};
enum { QUESTIONS_FOR_VARIANTS = 2 }; // the first ones

static const uint64_t fingerprint_answer = 0xC384EA96C83F40F5U;

// Floats from -2 to 2, of which every 16th is a denormal and every 64th a zero of either sign; integers from 0 to 9. No
// arithmetic makes them.
static sb_tensor make_tensor(sb_arena *arena, sb_dtype dtype, sb_shape shape, uint64_t salt) {
    int64_t count = sb_shape_count(&shape);
    uint32_t *words = sb_arena_allocate(arena, count, sizeof *words);
    for (int64_t i = 0; words && i < count; i++) {
        uint64_t bits = sb_hash_append(salt, (uint64_t)i);
        uint32_t exponent = bits >> 60 == 0 ? 0 : 124 + (uint32_t)(bits >> 32) % 4;
        uint32_t kept = bits >> 58 == 0 ? 0x80000000U : 0x807FFFFFU;
        words[i] = dtype == SB_I32 ? (uint32_t)(bits % 10) : ((uint32_t)bits & kept) | exponent << 23;
    }
    return sb_dense(words, dtype, shape);
}

static sb_launch launch_of(sb_arena *arena, const question *asked) {
    sb_launch launch = {.primitive = asked->primitive,
                        .formula = asked->formula,
                        .constant = {-0.01F, 0.1F, 0.9F, 0.1F, 0.999F, 0.001F, 0.3F, 1e-8F},
                        .combine = asked->combine,
                        .geometry = {{3, 3}, {2, 2}, {1, 1}, {1, 1}, asked->in[1] == THIN ? 8 : 1},
                        .draws = {{5}, 7, 3}};
    bool gathers = asked->primitive == SB_GATHER || asked->primitive == SB_GATHER_GRADIENT;
    bool is_sparse = asked->primitive == SB_SPARSE_PRODUCT;
    for (int i = 0; i < SB_COUNT(asked->in) && asked->in[i] != END; i++)
        launch.in[launch.input_count++] = make_tensor(
            arena, (gathers && i == 1) || (is_sparse && i < 2) ? SB_I32 : SB_F32, shapes[asked->in[i]], (uint64_t)i);
    for (int i = 0; i < SB_COUNT(asked->out) && asked->out[i] != END; i++)
        launch.out[launch.output_count++] =
            make_tensor(arena, asked->primitive == SB_WINDOW && i == 1 ? SB_I32 : SB_F32, shapes[asked->out[i]], 9);
    return launch;
}

// The bound leaves room for TF32. A wrong layout or geometry is off by about 1.
static sb_status check_closeness(sb_arena *arena, const question *asked, const sb_launch *done,
                                 const sb_kernel *kernel) {
    sb_launch expected = launch_of(arena, asked);
    SB_TRY(sb_arena_status(arena));
    sb_backend *reference;
    SB_TRY(sb_reference_backend(&reference));
    sb_status status = sb_launch_once(reference, &expected, NULL, NULL);
    sb_backend_destroy(reference);
    SB_TRY(status);
    const float *right = expected.out[0].data, *got = done->out[0].data;
    double error = 0, norm = 0;
    for (int64_t i = 0; i < sb_shape_count(&done->out[0].shape); i++) {
        error += ((double)got[i] - right[i]) * ((double)got[i] - right[i]);
        norm += (double)right[i] * right[i];
    }
    bool tf32 = sb_says_tf32(kernel->choice.settings);
    if (sqrt(error / norm) < (tf32 ? 3e-3 : 3e-5))
        return SB_OK;
    return SB_FAIL(SB_SYSTEM, "the case '%s' is off by %.1e of its norm on %s", asked->name, sqrt(error / norm),
                   kernel->choice.name);
}

static sb_status check_hash(const char *name, const sb_choice *wish, uint64_t hash, uint64_t answer) {
    return hash == answer
               ? SB_OK
               : SB_FAIL(SB_SYSTEM, "the case '%s'%s%s gave the hash %016llx, not %016llx", name, wish ? " with " : "",
                         wish ? wish->settings : "", (unsigned long long)hash, (unsigned long long)answer);
}

static sb_status ask(sb_arena *arena, const sb_backend *backend, const question *asked, const sb_choice *wish) {
    sb_launch launch = launch_of(arena, asked);
    SB_TRY(sb_arena_status(arena));
    sb_kernel kernel;
    SB_TRY(sb_launch_once(backend, &launch, wish, &kernel));
    if (kernel.remark) // a vendor's kernel was due, and would go untested
        return SB_FAIL(SB_UNSUPPORTED, "in the case '%s', %s", asked->name, kernel.remark);
    if (!sb_names_exact_kernel(kernel.choice.name))
        return check_closeness(arena, asked, &launch, &kernel);
    uint64_t hash = 0;
    for (int i = 0; i < launch.output_count; i++)
        hash = sb_hash_append(hash, sb_fingerprint_of(&launch.out[i], false, SB_ISA_SCALAR, NULL).hash);
    return check_hash(asked->name, wish, hash, asked->answer);
}

// A fingerprint that missed some elements would make different runs look identical.
static sb_status ask_fingerprint(sb_arena *arena, const sb_backend *backend) {
    sb_tensor tensor = make_tensor(arena, SB_F32, SB_SHAPE(37, 1001), 0);
    SB_TRY(sb_arena_status(arena));
    ((float *)tensor.data)[5000] = -NAN;
    uint64_t hash = 0;
    for (int sketched = 0; sketched < 2; sketched++) {
        sb_fingerprint got;
        SB_TRY(sb_fingerprint_once(backend, &tensor, sketched, &got));
        hash = sb_hash_append(sb_hash_append(hash, got.hash), (uint64_t)got.non_finite);
        hash = sb_hash_append(hash, sb_double_bits(got.sketch.norm));
        for (int i = 0; i < SB_SKETCH_SUMS; i++)
            hash = sb_hash_append(hash, sb_double_bits(got.sketch.sum[i]));
    }
    return check_hash("fingerprint", NULL, hash, fingerprint_answer);
}

static sb_status ask_all(sb_arena *arena, const sb_backend *backend) {
    for (int i = 0; i < SB_COUNT(questions); i++)
        SB_TRY(ask(arena, backend, &questions[i], NULL));
    for (const sb_choice *variant = backend->variants; variant && variant->name; variant++)
        for (int i = 0; i < QUESTIONS_FOR_VARIANTS; i++)
            SB_TRY(ask(arena, backend, &questions[i], variant));
    return ask_fingerprint(arena, backend);
}

sb_status sb_check_known_answers(const sb_backend *backend) {
    sb_arena arena = {0};
    sb_status status = ask_all(&arena, backend);
    sb_arena_release(&arena);
    return status;
}
