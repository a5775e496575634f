// Times the exact matrix product beside OpenBLAS's sgemm, and the fingerprint. Prints one JSON object a line, for
// bench/run.py. Usage: bench_kernels ISA THREADS
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/integers.h"
#include "base/text.h"
#include "bench/timing.h"

enum { ROUNDS = 15 };
static const double burst_seconds = 0.04;

static const bench_product products[] = {
    {"512 square", 512, 512, 512},
    {"1024 square", 1024, 1024, 1024},
    {"1536 square", 1536, 1536, 1536},
    {"2048 square", 2048, 2048, 2048},
    {"mlp forward", 128, 512, 784, .b_transposed = true},
    {"mlp input gradient", 128, 512, 512},
    {"mlp weight gradient", 512, 784, 128, .a_transposed = true},
    {"cnn linear forward", 64, 128, 3136, .b_transposed = true},
    {"cnn conv2 forward", 12544, 64, 288, .b_transposed = true},
    {"cnn conv2 weight gradient", 64, 288, 12544, .a_transposed = true},
};

// On plain matrices the OpenBLAS backend is one call of sgemm, and nothing else.
static void time_product(const bench_product *shape, sb_backend *const sides[2], int threads) {
    sb_launch launch = bench_product_launch(sides[0], shape);
    const sb_kernel kernels[2] = {bench_choose(sides[0], &launch, NULL), bench_choose(sides[1], &launch, NULL)};
    double gflop = 2e-9 * (double)(shape->m * shape->n * shape->k);
    printf("{\"product\": \"%s\", \"peer\": \"%s\", \"pairs\": [", shape->name, kernels[1].choice.name);
    for (int round = 0; round < ROUNDS; round++) {
        double rate[2];
        for (int turn = 0; turn < 2; turn++) {
            int side = turn ^ round % 2; // who goes first alternates
            if (threads > 1)             // until the other side's idle threads have stopped spinning
                nanosleep(&(struct timespec){.tv_nsec = 130000000}, NULL);
            rate[side] = gflop / bench_time_kernel(sides[side], &kernels[side], &launch, burst_seconds);
        }
        printf("%s[%.2f, %.2f]", round ? ", " : "", rate[0], rate[1]);
    }
    puts("]}");
    fflush(stdout);
    bench_release(sides[0], &launch);
}

static void time_fingerprint(const sb_backend *backend, bool sketched) {
    sb_tensor tensor = bench_tensor(backend, SB_SHAPE(1024, 1024));
    printf("{\"fingerprint\": \"%s\", \"gb_per_second\": %.1f}\n", sketched ? "hash and sketch" : "hash",
           1024 * 1024 * SB_ELEMENT_BYTES / bench_time_fingerprint(backend, &tensor, sketched, 0.5) / 1e9);
    sb_device_free(backend, tensor.data);
}

int main(int count, char **words) {
    int isa = count == 3 ? sb_word_index(words[1], sb_isa_names) : -1;
    bench_require(isa < 0 ? SB_FAIL(SB_INVALID, "usage: bench_kernels ISA THREADS") : SB_OK);
    int threads = (int)strtol(words[2], NULL, 10);
    sb_backend *sides[2];
    bench_require(sb_cpu_backend(isa, threads, &sides[0]));
    time_fingerprint(sides[0], false);
    time_fingerprint(sides[0], true);
    bench_require(sb_openblas_backend(isa, threads, &sides[1]));
    for (int i = 0; i < SB_COUNT(products); i++)
        time_product(&products[i], sides, threads);
    sb_backend_destroy(sides[0]);
    sb_backend_destroy(sides[1]);
    return 0;
}
