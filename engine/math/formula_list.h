// The elementwise formulas that the map and reduce primitives can apply; math/formulas.h defines them. A line here
// gives a formula its number, a kernel on every backend, and a place in the tests that hold those to the reference.
#pragma once

// name, inputs, outputs
#define SB_FORMULAS(X)                                                                                                 \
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

typedef enum {
#define X(name, inputs, outputs) SB_FORMULA_##name,
    SB_FORMULAS(X)
#undef X
        SB_FORMULA_COUNT
} sb_formula;

enum { SB_MAX_INPUTS = 6, SB_MAX_OUTPUTS = 3, SB_MAX_OPERANDS = SB_MAX_INPUTS + SB_MAX_OUTPUTS, SB_MAX_CONSTANTS = 8 };
