// The formulas of engine/math/ as types, so that each gets kernels of its own.
#pragma once

#include "engine/kernels/cuda/device/common.cuh"
#include "engine/math/functions.h"

#define X(name, input_count, output_count)                                                                             \
    struct name##_formula {                                                                                            \
        static constexpr int inputs = (input_count), outputs = (output_count);                                         \
        static SB_DEVICE void apply(const float *in, const float *constants, float *out) {                             \
            sb_formula_##name(in, constants, out);                                                                     \
        }                                                                                                              \
    };
SB_FORMULAS(X)
#undef X

// A formula's inputs at `width` neighbouring elements. Loading is apart from applying, so that many loads are in
// flight.
template <class formula, int width> struct operands {
    floats<width> in[SB_MAX_INPUTS];

    SB_DEVICE void load(const sb_map_arguments &map, const uint32_t *offsets) {
        SB_UNROLL_FULLY
        for (int i = 0; i < formula::inputs; i++) {
            if (width == 1 || map.elements.stride[0][i] != 0) {
                in[i] = floats_at<width>(map.data[i] + offsets[i]);
                continue;
            }
            float repeated = map.data[i][offsets[i]];
            SB_UNROLL_FULLY
            for (int j = 0; j < width; j++)
                in[i].at[j] = repeated;
        }
    }

    SB_DEVICE void apply(const sb_map_arguments &map, floats<width> (&out)[formula::outputs]) const {
        SB_UNROLL_FULLY
        for (int j = 0; j < width; j++) {
            float one_in[SB_MAX_INPUTS] = {}, one_out[formula::outputs];
            SB_UNROLL_FULLY
            for (int i = 0; i < formula::inputs; i++)
                one_in[i] = in[i].at[j];
            formula::apply(one_in, map.constant, one_out);
            SB_UNROLL_FULLY
            for (int i = 0; i < formula::outputs; i++)
                out[i].at[j] = one_out[i];
        }
    }
};
