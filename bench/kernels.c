// Times the exact matrix product beside OpenBLAS's sgemm, and the fingerprint. Prints one JSON object a line, for
// bench/run.py. Usage: bench_kernels ISA THREADS
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/integers.h"
#include "base/text.h"
#include "engine/kernels/backend.h"

enum { ROUNDS = 15 };
static const double burst_seconds = 0.04;

typedef struct {
    const char *name;
    int64_t m, n, k;
    bool a_transposed, b_transposed;
} product;

static const product products[] = {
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

static void require(sb_status status) {
    if (status == SB_OK)
        return;
    fprintf(stderr, "bench_kernels: %s\n", sb_last_error());
    exit(2);
}

static void *allocate(int64_t count, size_t size) {
    void *memory = sb_allocate(count, size);
    require(memory ? SB_OK : SB_NO_MEMORY);
    return memory;
}

static sb_tensor matrix(int64_t rows, int64_t columns, bool transposed) {
    float *values = allocate(rows * columns, sizeof(float));
    for (int64_t i = 0; i < rows * columns; i++)
        values[i] = sb_unit_from_word((uint32_t)sb_hash_append(0, (uint64_t)i)) - 0.5F;
    if (transposed)
        return sb_permute(sb_dense(values, SB_F32, SB_SHAPE(columns, rows)), (const int[]){1, 0});
    return sb_dense(values, SB_F32, SB_SHAPE(rows, columns));
}

static sb_kernel kernel_for(const sb_backend *backend, const sb_launch *launch) {
    sb_kernel kernel;
    require(backend->choose(backend, launch, NULL, &kernel));
    return kernel;
}

// GFLOP/s over a short burst. On plain matrices the OpenBLAS backend is one call of sgemm, and nothing else.
static double time_burst(const sb_backend *backend, const sb_launch *launch, double flops, bool threaded) {
    sb_kernel kernel = kernel_for(backend, launch);
    sb_call call = {.workspace = allocate(kernel.workspace_bytes, 1)};
    if (threaded) // until the other side's idle threads have stopped spinning
        nanosleep(&(struct timespec){.tv_nsec = 130000000}, NULL);
    for (double start = sb_now(); sb_now() - start < burst_seconds / 4;)
        require(kernel.run(backend, launch, call));
    double start = sb_now(), elapsed = 0, calls = 0;
    while (elapsed < burst_seconds) {
        require(kernel.run(backend, launch, call));
        elapsed = sb_now() - start;
        calls++;
    }
    sb_free(call.workspace);
    return flops * calls / elapsed / 1e9;
}

static void time_product(const product *shape, sb_backend *const sides[2], int threads) {
    sb_launch launch = {.primitive = SB_PRODUCT, .input_count = 2, .output_count = 1};
    launch.in[0] = matrix(shape->m, shape->k, shape->a_transposed);
    launch.in[1] = matrix(shape->k, shape->n, shape->b_transposed);
    launch.out[0] = matrix(shape->m, shape->n, false);
    require(sb_launch_check(&launch));
    double flops = 2.0 * (double)(shape->m * shape->n * shape->k);
    printf("{\"product\": \"%s\", \"peer\": \"%s\", \"pairs\": [", shape->name,
           kernel_for(sides[1], &launch).choice.name);
    for (int round = 0; round < ROUNDS; round++) {
        double rate[2];
        for (int turn = 0; turn < 2; turn++) // who goes first alternates
            rate[turn ^ round % 2] = time_burst(sides[turn ^ round % 2], &launch, flops, threads > 1);
        printf("%s[%.2f, %.2f]", round ? ", " : "", rate[0], rate[1]);
    }
    puts("]}");
    fflush(stdout);
    sb_free(launch.in[0].data);
    sb_free(launch.in[1].data);
    sb_free(launch.out[0].data);
}

static void time_fingerprint(const sb_backend *backend, bool sketched) {
    sb_tensor tensor = matrix(1024, 1024, false);
    double start = sb_now(), calls = 0;
    while (sb_now() - start < 0.5) {
        require(backend->fingerprint(backend, &tensor, sketched, &(sb_fingerprint_sums){0}, (sb_call){0}));
        calls++;
    }
    printf("{\"fingerprint\": \"%s\", \"gb_per_second\": %.1f}\n", sketched ? "hash and sketch" : "hash",
           calls * 1024 * 1024 * SB_ELEMENT_BYTES / (sb_now() - start) / 1e9);
    sb_free(tensor.data);
}

int main(int count, char **words) {
    int isa = count == 3 ? sb_word_index(words[1], sb_isa_names) : -1;
    require(isa < 0 ? SB_FAIL(SB_INVALID, "usage: bench_kernels ISA THREADS") : SB_OK);
    int threads = (int)strtol(words[2], NULL, 10);
    sb_backend *sides[2];
    require(sb_cpu_backend(isa, threads, &sides[0]));
    time_fingerprint(sides[0], false);
    time_fingerprint(sides[0], true);
    require(sb_openblas_backend(isa, threads, &sides[1]));
    for (int i = 0; i < SB_COUNT(products); i++)
        time_product(&products[i], sides, threads);
    sb_backend_destroy(sides[0]);
    sb_backend_destroy(sides[1]);
    return 0;
}
