// The float64 functions that schedules, bias corrections and replays need, within 1 ULP and from IEEE operations alone.
#pragma once

#include <stdint.h>

// cos(pi x), for x from 0 to 1.
double sb_cos_pi(double x);
// base^exponent, for exponent >= 0.
double sb_power(double base, int64_t exponent);

double sb_exp64(double x);
double sb_log64(double x);
// 2^exponent, for an exponent from -1022 to 1023.
double sb_two_to(int exponent);
// The exponent of a normal number's leading bit; -1023 for any smaller one.
int sb_exponent_of(double x);
