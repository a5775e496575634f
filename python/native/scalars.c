// The engine's float64 functions, which stand in for libm under PyTorch's optimizers and schedules.
#include "engine/math/host.h"
#include "python/native/library.h"

double sb_library_exp(double x) {
    return sb_exp64(x);
}

double sb_library_log(double x) {
    return sb_log64(x);
}

double sb_library_cos_pi(double x) {
    return sb_cos_pi(x);
}

double sb_library_power(double base, int64_t exponent) {
    return sb_power(base, exponent);
}
