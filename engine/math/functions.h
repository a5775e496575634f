// The formulas that only PyTorch's ops use, and only in maps. They are written as those of formulas.h are.
#pragma once

#include "engine/math/formulas.h"
#include "engine/math/special.h"
#include "engine/math/widened.h"

// A formula that applies a scalar expression, in x and y, to each lane of its first and last input.
#define SB_FORMULA_BY_LANE(name, last, expression)                                                                     \
    SB_FORMULA(name) {                                                                                                 \
        float lanes[2][SB_LANES];                                                                                      \
        sb_store(lanes[0], in[0]);                                                                                     \
        sb_store(lanes[1], in[last]);                                                                                  \
        for (int lane = 0; lane < SB_LANES; lane++) {                                                                  \
            float x = lanes[0][lane], y __attribute__((unused)) = lanes[1][lane];                                      \
            lanes[0][lane] = (expression);                                                                             \
        }                                                                                                              \
        out[0] = sb_load(lanes[0]);                                                                                    \
    }

SB_FORMULA_BY_LANE(sin, 0, sb_sin(x))
SB_FORMULA_BY_LANE(cos, 0, sb_cos(x))
SB_FORMULA_BY_LANE(log2, 0, (float)(sb_log64(x) * 0x1.71547652b82fep0))
SB_FORMULA_BY_LANE(log10, 0, (float)(sb_log64(x) * 0x1.bcb7b1526e50ep-2))
SB_FORMULA_BY_LANE(atan2, 1, sb_atan2(x, y))
SB_FORMULA_BY_LANE(pow, 1, sb_pow(x, y))

#define SB_FORMULA_OF_FUNCTION(name)                                                                                   \
    SB_FORMULA(name) {                                                                                                 \
        out[0] = sb_##name(in[0]);                                                                                     \
    }

SB_FORMULA_OF_FUNCTION(sqrt)
SB_FORMULA_OF_FUNCTION(exp)
SB_FORMULA_OF_FUNCTION(expm1)
SB_FORMULA_OF_FUNCTION(log)
SB_FORMULA_OF_FUNCTION(log1p)
SB_FORMULA_OF_FUNCTION(sigmoid)
SB_FORMULA_OF_FUNCTION(tanh)
SB_FORMULA_OF_FUNCTION(erf)
SB_FORMULA_OF_FUNCTION(erfc)
SB_FORMULA_OF_FUNCTION(erfinv)

SB_FORMULA(add_scaled) {
    out[0] = sb_fma(c[0], in[1], in[0]);
}

SB_FORMULA(divide) {
    out[0] = in[0] / in[1];
}

// Both keep the first of equals, and any NaN.
SB_FORMULA(maximum) {
    out[0] = sb_larger(in[0], in[1]);
}

SB_FORMULA(minimum) {
    out[0] = sb_select((in[1] < in[0]) | sb_is_nan(in[1]), in[1], in[0]);
}

SB_FORMULA(sigmoid_gradient) {
    sb_floats gradient = in[0], output = in[1];
    out[0] = gradient * (1.0F - output) * output;
}

SB_FORMULA(tanh_gradient) {
    sb_floats gradient = in[0], output = in[1];
    out[0] = gradient * sb_fma(-output, output, sb_splat(1));
}

SB_FORMULA(silu) {
    out[0] = in[0] * sb_sigmoid(in[0]);
}

SB_FORMULA(silu_gradient) {
    sb_floats gradient = in[0], x = in[1], gate = sb_sigmoid(x);
    out[0] = gradient * gate * sb_fma(x, 1.0F - gate, sb_splat(1));
}

SB_FORMULA(gelu) {
    out[0] = in[0] * sb_normal_below(in[0]);
}

SB_FORMULA(gelu_gradient) {
    sb_floats gradient = in[0], x = in[1], density = sb_bell(x, -0.5F) * 0x1.988454p-2F;
    out[0] = gradient * sb_fma(x, density, sb_normal_below(x));
}
