// The elementwise formulas that the map and reduce primitives can apply; math/formulas.h defines them. A line here
// gives a formula its number, a kernel on every backend, and a place in the tests that hold those to the reference.
#pragma once

// name, inputs, outputs
#define SB_LAYER_FORMULAS(X)                                                                                           \
    X(copy, 1, 1)                                                                                                      \
    X(fill, 0, 1)                                                                                                      \
    X(add, 2, 1)                                                                                                       \
    X(multiply, 2, 1)                                                                                                  \
    X(square, 1, 1)                                                                                                    \
    X(divide_by, 1, 1)                                                                                                 \
    X(stretch, 1, 1)                                                                                                   \
    X(normal, 2, 1)                                                                                                    \
    X(relu, 1, 1)                                                                                                      \
    X(relu_gradient, 2, 1)                                                                                             \
    X(hard_sigmoid, 1, 1)                                                                                              \
    X(hard_sigmoid_gradient, 2, 1)                                                                                     \
    X(hard_swish, 1, 1)                                                                                                \
    X(hard_swish_gradient, 2, 1)                                                                                       \
    X(dropout, 2, 2)                                                                                                   \
    X(squared_distance, 2, 1)                                                                                          \
    X(norm_scale, 2, 2)                                                                                                \
    X(norm_apply, 4, 1)                                                                                                \
    X(norm_average, 2, 1)                                                                                              \
    X(norm_gradient_terms, 3, 2)                                                                                       \
    X(norm_gradient_factors, 3, 3)                                                                                     \
    X(norm_gradient, 6, 1)                                                                                             \
    X(exp_difference, 2, 1)                                                                                            \
    X(cross_entropy, 3, 1)                                                                                             \
    X(cross_entropy_gradient, 4, 1)                                                                                    \
    X(focal, 4, 1)                                                                                                     \
    X(focal_gradient, 4, 1)                                                                                            \
    X(smooth_l1, 4, 1)                                                                                                 \
    X(smooth_l1_gradient, 4, 1)                                                                                        \
    X(clip_factor, 1, 2)                                                                                               \
    X(sgd, 2, 1)                                                                                                       \
    X(sgd_momentum, 3, 2)                                                                                              \
    X(sgd_nesterov, 3, 2)                                                                                              \
    X(adam, 4, 3)

// Those of math/functions.h, which only maps apply.
#define SB_FUNCTION_FORMULAS(X)                                                                                        \
    X(sqrt, 1, 1)                                                                                                      \
    X(exp, 1, 1)                                                                                                       \
    X(expm1, 1, 1)                                                                                                     \
    X(log, 1, 1)                                                                                                       \
    X(log1p, 1, 1)                                                                                                     \
    X(log2, 1, 1)                                                                                                      \
    X(log10, 1, 1)                                                                                                     \
    X(sigmoid, 1, 1)                                                                                                   \
    X(tanh, 1, 1)                                                                                                      \
    X(erf, 1, 1)                                                                                                       \
    X(erfc, 1, 1)                                                                                                      \
    X(erfinv, 1, 1)                                                                                                    \
    X(sin, 1, 1)                                                                                                       \
    X(cos, 1, 1)                                                                                                       \
    X(atan2, 2, 1)                                                                                                     \
    X(pow, 2, 1)                                                                                                       \
    X(add_scaled, 2, 1)                                                                                                \
    X(divide, 2, 1)                                                                                                    \
    X(maximum, 2, 1)                                                                                                   \
    X(minimum, 2, 1)                                                                                                   \
    X(sigmoid_gradient, 2, 1)                                                                                          \
    X(tanh_gradient, 2, 1)                                                                                             \
    X(silu, 1, 1)                                                                                                      \
    X(silu_gradient, 2, 1)                                                                                             \
    X(gelu, 1, 1)                                                                                                      \
    X(gelu_gradient, 2, 1)

#define SB_FORMULAS(X) SB_LAYER_FORMULAS(X) SB_FUNCTION_FORMULAS(X)

typedef enum {
#define X(name, inputs, outputs) SB_FORMULA_##name,
    SB_FORMULAS(X)
#undef X
        SB_FORMULA_COUNT
} sb_formula;
enum { SB_LAYER_FORMULA_COUNT = SB_FORMULA_sqrt };

enum { SB_MAX_INPUTS = 6, SB_MAX_OUTPUTS = 3, SB_MAX_OPERANDS = SB_MAX_INPUTS + SB_MAX_OUTPUTS, SB_MAX_CONSTANTS = 8 };
