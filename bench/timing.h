// What the kernel benchmarks share. A failure ends the program.
#pragma once

#include "engine/kernels/transfer.h"

void bench_require(sb_status status);

// Values from -0.5 to 0.5 in the backend's memory, the same each time.
sb_tensor bench_tensor(const sb_backend *backend, sb_shape shape);
void bench_release(const sb_backend *backend, const sb_launch *launch);

typedef struct {
    const char *name;
    int64_t m, n, k;
    bool a_transposed, b_transposed;
} bench_product;

sb_launch bench_product_launch(const sb_backend *backend, const bench_product *shape);
sb_kernel bench_choose(const sb_backend *backend, const sb_launch *launch, const sb_choice *wish);

// The seconds that one run takes, over a burst of about that length which follows a shorter one.
double bench_time_kernel(const sb_backend *backend, const sb_kernel *kernel, const sb_launch *launch, double burst);
double bench_time_fingerprint(const sb_backend *backend, const sb_tensor *tensor, bool sketched, double burst);
