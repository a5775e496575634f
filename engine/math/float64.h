// The spelling of base/vector/vector.h and math/elementary.h over one double, so that formulas.h also compiles in
// float64. Define SB_FORMULAS_IN_FLOAT64 before including that.
#pragma once

#include <math.h>
#include <stdbool.h>

#include "base/inline.h"
#include "engine/math/host.h"

#define SB_TEMPLATE static inline

typedef double sb_floats;

static inline double sb_splat(double value) {
    return value;
}

static inline double sb_select(bool condition, double yes, double no) {
    return condition ? yes : no;
}

#define sb_is_nan(value) (isnan(value) != 0)
#define sb_fma fma
#define sb_sqrt sqrt
#define sb_exp sb_exp64
#define sb_log sb_log64
