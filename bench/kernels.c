// Times the exact matrix product beside OpenBLAS's sgemm, the fingerprint, and the machine's peak. Prints one JSON
// object a line, for bench/run.py. Usage: bench_kernels ISA THREADS products|peak
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/integers.h"
#include "base/pool.h"
#include "base/text.h"
#include "bench/peak.h"
#include "bench/timing.h"

enum { ROUNDS = 15 };
static const double burst_seconds = 0.04;

static const int64_t squares[] = {512, 1024, 1536, 2048};

// A layer of a model as a matrix product. A convolution has a row for each pixel, and an input for each term.
typedef struct {
    const char *name;
    int64_t rows, outputs, inputs;
} layer;

static const layer layers[] = {
    {"mlp first", 128, 512, 784},           {"mlp second", 128, 512, 512},
    {"cnn conv2", 12544, 64, 288},          {"cnn linear", 64, 128, 3136},
    {"mobilenet 1x1 at 56", 50176, 72, 16}, {"mobilenet 1x1 at 14", 3136, 40, 240},
    {"mobilenet 1x1 at 7", 784, 576, 96},   {"resnet 3x3 at 56", 50176, 64, 576},
    {"resnet 1x1 at 56", 50176, 256, 64},   {"resnet 3x3 at 14", 3136, 256, 2304},
    {"resnet 1x1 at 14", 3136, 256, 1024},  {"resnet 3x3 at 7", 784, 512, 4608},
    {"retinanet head", 9600, 256, 2304},
};

// On plain matrices the OpenBLAS backend is one call of sgemm, and nothing else.
static void time_product(const bench_product *shape, const char *kind, sb_backend *const sides[2], int threads) {
    sb_launch launch = bench_product_launch(sides[0], shape);
    const sb_kernel kernels[2] = {bench_choose(sides[0], &launch, NULL), bench_choose(sides[1], &launch, NULL)};
    double gflop = 2e-9 * (double)(shape->m * shape->n * shape->k);
    printf("{\"product\": \"%s %s\", \"peer\": \"%s\", \"pairs\": [", shape->name, kind, kernels[1].choice.name);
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

static void time_layer(const layer *of, sb_backend *const sides[2], int threads) {
    time_product(&(bench_product){of->name, of->rows, of->outputs, of->inputs, .b_transposed = true}, "forward", sides,
                 threads);
    time_product(&(bench_product){of->name, of->rows, of->inputs, of->outputs}, "input gradient", sides, threads);
    time_product(&(bench_product){of->name, of->outputs, of->inputs, of->rows, .a_transposed = true}, "weight gradient",
                 sides, threads);
}

static void run_peak_loop(void *context, int64_t task, int thread) {
    (void)task, (void)thread;
    (*(bench_peak_loop **)context)();
}

// The best of the bursts, with the widest vectors, whichever ours are.
static void time_peak(int threads) {
#if defined(__x86_64__)
    if (!sb_isa_available(SB_ISA_AVX2))
        return;
    bench_peak_loop *loop = sb_isa_best() == SB_ISA_AVX512 ? bench_peak_avx512 : bench_peak_avx2;
#else
    bench_peak_loop *loop = bench_peak_neon;
#endif
    sb_pool *pool;
    bench_require(sb_pool_create(threads, &pool));
    int64_t tasks = 1000 * (int64_t)threads;
    double gflop = loop() * (double)tasks / 1e9, best = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = sb_now();
        sb_pool_run(pool, tasks, run_peak_loop, (void *)&loop);
        best = fmax(best, gflop / (sb_now() - start));
    }
    printf("{\"peak\": %.1f}\n", best);
    sb_pool_destroy(pool);
}

static void time_fingerprint(const sb_backend *backend, bool sketched) {
    sb_tensor tensor = bench_tensor(backend, SB_SHAPE(1024, 1024));
    printf("{\"fingerprint\": \"%s\", \"gb_per_second\": %.1f}\n", sketched ? "hash and sketch" : "hash",
           1024 * 1024 * SB_ELEMENT_BYTES / bench_time_fingerprint(backend, &tensor, sketched, 0.5) / 1e9);
    sb_device_free(backend, tensor.data);
}

int main(int count, char **words) {
    int isa = count == 4 ? sb_word_index(words[1], sb_isa_names) : -1;
    bench_require(isa < 0 ? SB_FAIL(SB_INVALID, "usage: bench_kernels ISA THREADS products|peak") : SB_OK);
    int threads = (int)strtol(words[2], NULL, 10);
    if (strcmp(words[3], "peak") == 0) {
        time_peak(threads);
        return 0;
    }
    sb_backend *sides[2];
    bench_require(sb_cpu_backend(isa, threads, &sides[0]));
    time_fingerprint(sides[0], false);
    time_fingerprint(sides[0], true);
    bench_require(sb_openblas_backend(isa, threads, &sides[1]));
    for (int i = 0; i < SB_COUNT(squares); i++) {
        char size[16];
        snprintf(size, sizeof size, "%lld", (long long)squares[i]);
        time_product(&(bench_product){size, squares[i], squares[i], squares[i]}, "square", sides, threads);
    }
    for (int i = 0; i < SB_COUNT(layers); i++)
        time_layer(&layers[i], sides, threads);
    sb_backend_destroy(sides[0]);
    sb_backend_destroy(sides[1]);
    return 0;
}
