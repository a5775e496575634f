// One spelling for scalar and vector arithmetic, so that a formula or a kernel is written once.
//
// The build compiles such a source once for each instruction set, with SB_VARIANT naming it; without SB_VARIANT there
// is one lane. The operators + - * / and the comparisons work on sb_floats, and the integer ones on sb_words; a
// comparison gives an sb_mask, which takes & and |. Every operation acts on each lane alone and rounds as IEEE 754
// says, so the number of lanes cannot reach a result. scalar.h documents the rest.
#pragma once

#include "base/inline.h"

#if defined(SB_VARIANT_avx2)
#include "base/vector/avx2.h"
#elif defined(SB_VARIANT_avx512)
#include "base/vector/avx512.h"
#elif defined(SB_VARIANT_neon)
#include "base/vector/neon.h"
#else
#include "base/vector/scalar.h"
#endif

SB_INLINE sb_mask sb_is_nan(sb_floats value) {
    return value != value; // NOLINT(misc-redundant-expression)
}

// SB_OF_VARIANT(kernels) is kernels_avx2 in the AVX2 build.
#define SB_JOIN_(name, variant) name##_##variant
#define SB_JOIN(name, variant) SB_JOIN_(name, variant)
#define SB_OF_VARIANT(name) SB_JOIN(name, SB_VARIANT)

// For a kernel's template: each caller passes constants, and gets its own unrolled copy.
#define SB_TEMPLATE SB_INLINE __attribute__((always_inline))
#ifdef __CUDACC__
#define SB_UNROLL // nvcc unrolls short loops unasked
#else
#define SB_UNROLL _Pragma("GCC unroll 32")
#endif
