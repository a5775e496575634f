// The float64 functions that schedules, bias corrections and replays need, within 1 ULP and from IEEE operations alone.
#pragma once

#include <stdint.h>

#include "engine/math/elementary64.h"

// cos(pi x), for x from 0 to 1.
double sb_cos_pi(double x);
// base^exponent, for exponent >= 0.
double sb_power(double base, int64_t exponent);
