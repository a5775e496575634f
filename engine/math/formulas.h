// The elementwise formulas of layers and optimizers, written once for all backends. Each line rounds where it is
// written: the build forbids contraction, so only sb_fma fuses. `in` are the elements, `c` the launch's constants.
#pragma once

#ifdef SB_FORMULAS_IN_FLOAT64
#include "engine/math/float64.h"
#else
#include "engine/math/elementary.h"
#endif
#include "engine/math/formula_list.h"

#define SB_FORMULA(name)                                                                                               \
    SB_TEMPLATE void sb_formula_##name(const sb_floats *in __attribute__((unused)),                                    \
                                       const sb_floats *c __attribute__((unused)), sb_floats *out)

// How a reduction takes in one more term. The maximum keeps the first of equals, and any NaN.
SB_INLINE sb_floats sb_larger(sb_floats so_far, sb_floats term) {
    return sb_select((term > so_far) | sb_is_nan(term), term, so_far);
}

SB_FORMULA(copy) {
    out[0] = in[0];
}

SB_FORMULA(fill) {
    out[0] = c[0];
}

SB_FORMULA(add) {
    out[0] = in[0] + in[1];
}

SB_FORMULA(multiply) {
    out[0] = in[0] * in[1];
}

SB_FORMULA(square) {
    out[0] = in[0] * in[0];
}

SB_FORMULA(divide_by) {
    out[0] = in[0] / c[0];
}

// From [0, 1) to [start, start + width).
SB_FORMULA(stretch) {
    sb_floats start = c[0], width = c[1];
    out[0] = sb_fma(in[0], width, start);
}

// Box and Muller's transform of two unit draws. Half a turn gives the cosine all its values, and Taylor's series to the
// 13th power covers that much. The angles lie evenly round 0.
SB_FORMULA(normal) {
    sb_floats deviation = c[0], radius = sb_sqrt(-2.0F * sb_log(1.0F - in[0]));
    sb_floats angle = ((0.5F - 0x1p-25F) - in[1]) * 0x1.921fb6p1F, square = angle * angle, series = sb_splat(1);
    for (int n = 13; n > 1; n -= 2)
        series = sb_fma(square / (float)(-n * (n - 1)), series, sb_splat(1));
    out[0] = radius * (angle * series) * deviation;
}

// A NaN passes, and -0 becomes +0.
SB_FORMULA(relu) {
    out[0] = sb_select(in[0] <= 0.0F, sb_splat(0), in[0]);
}

SB_FORMULA(relu_gradient) {
    sb_floats gradient = in[0], output = in[1];
    out[0] = sb_select(output <= 0.0F, sb_splat(0), gradient);
}

// A NaN passes.
SB_FORMULA(hard_sigmoid) {
    sb_floats ramp = (in[0] + 3.0F) * (1.0F / 6);
    out[0] = sb_select(ramp <= 0.0F, sb_splat(0), sb_select(ramp >= 1.0F, sb_splat(1), ramp));
}

SB_FORMULA(hard_sigmoid_gradient) {
    sb_floats gradient = in[0], x = in[1];
    out[0] = sb_select((x <= -3.0F) | (x >= 3.0F), sb_splat(0), gradient * (1.0F / 6));
}

SB_FORMULA(hard_swish) {
    sb_floats gate;
    sb_formula_hard_sigmoid(in, c, &gate);
    out[0] = in[0] * gate;
}

SB_FORMULA(hard_swish_gradient) {
    sb_floats gradient = in[0], x = in[1], slope = sb_fma(x, sb_splat(1.0F / 3), sb_splat(0.5F));
    out[0] = sb_select(x <= -3.0F, sb_splat(0), sb_select(x >= 3.0F, gradient, gradient * slope));
}

// The output, and the mask that made it.
SB_FORMULA(dropout) {
    sb_floats x = in[0], draw = in[1], p = c[0], kept_scale = c[1];
    out[1] = sb_select(draw >= p, kept_scale, sb_splat(0));
    out[0] = x * out[1];
}

SB_FORMULA(squared_distance) {
    sb_floats distance = in[0] - in[1];
    out[0] = distance * distance;
}

// The inverse standard deviation, and that times the weight.
SB_FORMULA(norm_scale) {
    sb_floats squares = in[0], weight = in[1], count = c[0], eps = c[1];
    out[0] = 1.0F / sb_sqrt(squares / count + eps);
    out[1] = out[0] * weight;
}

SB_FORMULA(norm_apply) {
    sb_floats x = in[0], mean = in[1], scale = in[2], bias = in[3];
    out[0] = sb_fma(x - mean, scale, bias);
}

SB_FORMULA(norm_average) {
    sb_floats running = in[0], sum = in[1], count = c[0], momentum = c[1], rest = c[2];
    out[0] = sb_fma(momentum, sum / count, rest * running);
}

SB_FORMULA(norm_gradient_terms) {
    sb_floats gradient = in[0], x = in[1], mean = in[2];
    out[0] = gradient;
    out[1] = gradient * (x - mean);
}

// From the sums of those terms: the weight's gradient, and the offset and slope for norm_gradient.
SB_FORMULA(norm_gradient_factors) {
    sb_floats sum = in[0], dot = in[1], inverse_deviation = in[2], count = c[0];
    out[0] = dot * inverse_deviation;
    out[1] = sum / count;
    out[2] = out[0] * inverse_deviation / count;
}

SB_FORMULA(norm_gradient) {
    sb_floats gradient = in[0], x = in[1], mean = in[2], offset = in[3], slope = in[4], scale = in[5];
    out[0] = sb_fma(mean - x, slope, gradient - offset) * scale;
}

SB_FORMULA(exp_difference) {
    out[0] = sb_exp(in[0] - in[1]);
}

SB_FORMULA(cross_entropy) {
    sb_floats label_logit = in[0], largest = in[1], exp_sum = in[2];
    out[0] = sb_log(exp_sum) - (label_logit - largest);
}

SB_FORMULA(cross_entropy_gradient) {
    sb_floats logit = in[0], largest = in[1], exp_sum = in[2], is_label = in[3], count = c[0];
    out[0] = (sb_exp(logit - largest) / exp_sum - is_label) / count;
}

// The focal loss is weight * q^gamma * -log(1 - q), where q is the chance that the logit gives the wrong answer. No
// part of it is a difference from 1, so it keeps its accuracy where the logit is sure.
typedef struct {
    sb_floats wrong, right, entropy, factor; // q, 1 - q, -log(1 - q), and all but the entropy
} sb_focal_parts;

// The inputs are the logit, its class, the anchor's label, and the image's divisor.
SB_INLINE sb_focal_parts sb_focal_parts_of(const sb_floats *in, const sb_floats *c) {
    sb_floats samples = c[0], alpha = c[1], gamma = c[2], zero = sb_splat(0);
    sb_floats z = sb_select(in[1] == in[2], -in[0], in[0]), weight = sb_select(in[1] == in[2], alpha, 1.0F - alpha);
    sb_floats small = sb_exp(sb_select(z > 0.0F, -z, z)), sum = 1.0F + small;
    // log(1 + small), corrected for the rounding of the sum.
    sb_floats tail = sb_select(sum == 1.0F, small, sb_log(sum) * (small / (sum - 1.0F)));
    sb_floats power = sb_exp(gamma * (sb_select(z > 0.0F, zero, z) - tail));
    sb_focal_parts parts = {sb_select(z > 0.0F, sb_splat(1), small) / sum,
                            sb_select(z > 0.0F, small, sb_splat(1)) / sum, sb_select(z > 0.0F, z, zero) + tail,
                            weight * power / (in[3] * samples)};
    return parts;
}

// A label below -1 is that of an anchor to ignore.
SB_FORMULA(focal) {
    sb_focal_parts parts = sb_focal_parts_of(in, c);
    out[0] = sb_select(in[2] < -1.0F, sb_splat(0), parts.factor * parts.entropy);
}

SB_FORMULA(focal_gradient) {
    sb_focal_parts parts = sb_focal_parts_of(in, c);
    sb_floats gamma = c[2], slope = parts.factor * sb_fma(gamma * parts.right, parts.entropy, parts.wrong);
    out[0] = sb_select(in[2] < -1.0F, sb_splat(0), sb_select(in[1] == in[2], -slope, slope));
}

// Only an anchor whose label is a class has a box to learn.
SB_FORMULA(smooth_l1) {
    sb_floats error = in[0] - in[1], label = in[2], divisor = in[3], samples = c[0], beta = c[1];
    sb_floats size = sb_select(error < 0.0F, -error, error);
    sb_floats loss = sb_select(size < beta, 0.5F * size * size / beta, size - 0.5F * beta);
    out[0] = sb_select(label < 0.0F, sb_splat(0), loss / (divisor * samples));
}

SB_FORMULA(smooth_l1_gradient) {
    sb_floats error = in[0] - in[1], label = in[2], divisor = in[3], samples = c[0], beta = c[1];
    sb_floats sign = sb_select(error > 0.0F, sb_splat(1), sb_select(error < 0.0F, sb_splat(-1), error));
    sb_floats slope = sb_select(sign * error < beta, error / beta, sign);
    out[0] = sb_select(label < 0.0F, sb_splat(0), slope / (divisor * samples));
}

// The norm, and what to multiply the gradients by.
SB_FORMULA(clip_factor) {
    sb_floats squares = in[0], bound = c[0];
    out[0] = sb_sqrt(squares);
    sb_floats factor = bound / (out[0] + 1e-6F);
    out[1] = sb_select(factor > 1.0F, sb_splat(1), factor);
}

SB_FORMULA(sgd) {
    sb_floats weight = in[0], minus_lr = c[0], decay = c[1];
    out[0] = sb_fma(minus_lr, sb_fma(decay, weight, in[1]), weight);
}

SB_FORMULA(sgd_momentum) {
    sb_floats weight = in[0], minus_lr = c[0], decay = c[1], momentum = c[2], undamped = c[3];
    out[1] = sb_fma(undamped, sb_fma(decay, weight, in[1]), momentum * in[2]);
    out[0] = sb_fma(minus_lr, out[1], weight);
}

SB_FORMULA(sgd_nesterov) {
    sb_floats weight = in[0], minus_lr = c[0], decay = c[1], momentum = c[2];
    sb_floats gradient = sb_fma(decay, weight, in[1]);
    out[1] = gradient + momentum * in[2];
    out[0] = sb_fma(minus_lr, sb_fma(momentum, out[1], gradient), weight);
}

// Adam decays through the gradient and has shrink = 1; AdamW shrinks the weight and has decay = 0.
SB_FORMULA(adam) {
    sb_floats weight = in[0], mean = in[2], square = in[3];
    sb_floats minus_step = c[0], decay = c[1], shrink = c[2], rest1 = c[3], beta2 = c[4], rest2 = c[5];
    sb_floats root_correction = c[6], eps = c[7];
    sb_floats gradient = sb_fma(decay, weight, in[1]);
    out[1] = sb_fma(rest1, gradient - mean, mean);
    out[2] = sb_fma(rest2 * gradient, gradient, beta2 * square);
    out[0] = sb_fma(minus_step, out[1] / (sb_sqrt(out[2]) / root_correction + eps), weight * shrink);
}
