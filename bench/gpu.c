// Times the exact CUDA kernels beside cuBLAS and cuDNN in float32, and checks each result against the CPU's bits.
// Usage: bench_gpu [--tiles | --tiny]. The first also times every tile, for tuning. The second only tries the program.
#include <stdio.h>
#include <stdlib.h>

#include "base/integers.h"
#include "base/modules.h"
#include "base/text.h"
#include "bench/timing.h"
#include "capture/record.h"

enum { ROUNDS = 7 };
static const double burst_seconds = 0.02, product_target = 0.85;

// The target is held to the squares.
static const bench_product squares[] = {
    {"square 2048", 2048, 2048, 2048},
    {"square 4096", 4096, 4096, 4096},
    {"square 4096, B transposed", 4096, 4096, 4096, .b_transposed = true},
    {"square 4096, A transposed", 4096, 4096, 4096, .a_transposed = true},
};
static const bench_product others[] = {
    {"square 1024", 1024, 1024, 1024},
    {"square 6144, in blocks", 6144, 6144, 6144},
    {"mlp forward", 128, 512, 784, .b_transposed = true},
    {"cnn linear forward", 64, 128, 3136, .b_transposed = true},
    {"cnn conv2 weight gradient", 64, 288, 12544, .a_transposed = true},
};

typedef struct {
    const char *name;
    int64_t side, inputs, outputs, kernel, stride, groups;
} layer;

// Of ResNet-50 and MobileNetV3, at a batch of 16.
static const layer layers[] = {
    {"7x7/2 3>64 at 224", 224, 3, 64, 7, 2, 1}, {"3x3 64 at 56", 56, 64, 64, 3, 1, 1},
    {"1x1 64>256 at 56", 56, 64, 256, 1, 1, 1}, {"3x3/2 128 at 56", 56, 128, 128, 3, 2, 1},
    {"3x3 256 at 14", 14, 256, 256, 3, 1, 1},   {"1x1 1024>256 at 14", 14, 1024, 256, 1, 1, 1},
    {"3x3 512 at 7", 7, 512, 512, 3, 1, 1},     {"5x5 depthwise 240 at 14", 14, 240, 240, 5, 1, 240},
};

typedef struct {
    sb_backend *exact, *peer, *cpu;
    bool times_tiles, all_same;
    int rounds;
    double burst;
} bench;

static sb_launch convolution_launch(const sb_backend *backend, const layer *of, int64_t samples,
                                    sb_primitive primitive) {
    sb_launch launch = {primitive, 2, 1, .alignment = SB_VECTOR_ALIGNMENT};
    launch.geometry = (sb_geometry){
        {of->kernel, of->kernel}, {of->stride, of->stride}, {of->kernel / 2, of->kernel / 2}, {1, 1}, of->groups};
    int64_t side = sb_window_positions(&launch.geometry, 0, of->side);
    sb_convolution_roles roles = sb_roles_of(&launch);
    *(sb_tensor *)roles.image = bench_tensor(backend, SB_SHAPE(samples, of->side, of->side, of->inputs));
    *(sb_tensor *)roles.filter =
        bench_tensor(backend, SB_SHAPE(of->outputs, of->kernel, of->kernel, of->inputs / of->groups));
    *(sb_tensor *)roles.result = bench_tensor(backend, SB_SHAPE(samples, side, side, of->outputs));
    return launch;
}

// Whether the output, as it now is on the GPU, is what the CPU makes of the inputs.
static bool has_the_cpus_bits(bench *self, const sb_launch *launch) {
    sb_arena arena = {0};
    sb_launch copy = *launch;
    for (int i = 0; i < copy.input_count; i++)
        bench_require(sb_fetch_tensor(self->exact, &arena, &copy.in[i]));
    bench_require(sb_fetch_tensor(self->exact, &arena, &copy.out[0]));
    uint64_t got = sb_fingerprint_of(&copy.out[0], false, sb_isa_best(), NULL).hash;
    bench_require(sb_launch_once(self->cpu, &copy, NULL, NULL));
    bool same = got == sb_fingerprint_of(&copy.out[0], false, sb_isa_best(), NULL).hash;
    sb_arena_release(&arena);
    self->all_same &= same;
    return same;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, ascending);
    return values[count / 2];
}

static double flops_of(const sb_launch *launch) {
    if (launch->primitive == SB_PRODUCT)
        return 2.0 * (double)sb_shape_count(&launch->out[0].shape) * (double)launch->in[0].shape.size[1];
    sb_convolution_roles roles = sb_roles_of(launch);
    const int64_t *pixels = roles.result->shape.size;
    return 2.0 * (double)(pixels[0] * pixels[1] * pixels[2]) * (double)sb_shape_count(&roles.filter->shape);
}

// Prints a row, releases the launch, and returns our speed as a share of the peer's.
static double compare(bench *self, const char *name, const char *kind, sb_launch launch) {
    const sb_backend *sides[2] = {self->exact, self->peer};
    const sb_kernel kernels[2] = {bench_choose(sides[0], &launch, NULL), bench_choose(sides[1], &launch, NULL)};
    if (sb_names_exact_kernel(kernels[1].choice.name) || sb_says_tf32(kernels[1].choice.settings))
        bench_require(
            SB_FAIL(SB_SYSTEM, "%s: the peer, %s, is no vendor's float32 kernel", name, kernels[1].choice.name));
    bench_time_kernel(sides[0], &kernels[0], &launch, 0);
    bool same = has_the_cpus_bits(self, &launch);

    double tflops = flops_of(&launch) / 1e12, rates[2][ROUNDS], ratios[ROUNDS];
    for (int round = 0; round < self->rounds; round++) {
        for (int turn = 0; turn < 2; turn++) { // who goes first alternates
            int side = turn ^ round % 2;
            rates[side][round] = tflops / bench_time_kernel(sides[side], &kernels[side], &launch, self->burst);
        }
        ratios[round] = rates[0][round] / rates[1][round];
    }
    double ratio = median(ratios, self->rounds);
    printf("%-26s %-8s %6.2f %6.2f  %5.2f (%.2f to %.2f)  %-6s %-28s %s\n", name, kind, median(rates[0], self->rounds),
           median(rates[1], self->rounds), ratio, ratios[0], ratios[self->rounds - 1], same ? "same" : "WRONG",
           kernels[0].choice.settings, kernels[1].choice.name);
    for (const sb_choice *variant = self->exact->variants; self->times_tiles && variant->name; variant++) {
        sb_kernel kernel = bench_choose(self->exact, &launch, variant);
        printf("%35s %6.2f%38s%s\n", "", tflops / bench_time_kernel(self->exact, &kernel, &launch, self->burst), "",
               variant->settings);
    }
    fflush(stdout);
    bench_release(self->exact, &launch);
    return ratio;
}

static double compare_products(bench *self, const bench_product *products, int count) {
    double ratios[SB_COUNT(squares) + SB_COUNT(others)];
    for (int i = 0; i < count; i++)
        ratios[i] = compare(self, products[i].name, "product", bench_product_launch(self->exact, &products[i]));
    median(ratios, count);
    return ratios[0];
}

static void compare_convolutions(bench *self, const layer *of, int count, int64_t samples) {
    static const char *const kinds[] = {"forward", "input", "filter"};
    for (int i = 0; sb_has_module("cudnn") && i < 3 * count; i++)
        compare(self, of[i / 3].name, kinds[i % 3],
                convolution_launch(self->exact, &of[i / 3], samples, SB_CONVOLUTION + i % 3));
}

static void time_memory_passes(bench *self, int64_t pixels) {
    const sb_backend *gpu = self->exact;
    sb_launch map = {SB_MAP,
                     1,
                     1,
                     {bench_tensor(gpu, SB_SHAPE(pixels, 256))},
                     {bench_tensor(gpu, SB_SHAPE(pixels, 256))},
                     .formula = SB_FORMULA_relu};
    sb_launch sum = {
        SB_REDUCE, 1, 1, {map.in[0]}, {sb_dense(map.out[0].data, SB_F32, SB_SHAPE(256))}, .formula = SB_FORMULA_copy};
    sb_kernel kernels[] = {bench_choose(gpu, &map, NULL), bench_choose(gpu, &sum, NULL)};
    double gb = (double)pixels * 256 * SB_ELEMENT_BYTES / 1e9;
    printf("GB/s on %.0f MB: map %.0f", gb * 1e3, 2 * gb / bench_time_kernel(gpu, &kernels[0], &map, self->burst));
    printf(", sum by channel %.0f", gb / bench_time_kernel(gpu, &kernels[1], &sum, self->burst));
    printf(", hash %.0f", gb / bench_time_fingerprint(gpu, map.in, false, self->burst));
    printf(", hash and sketch %.0f\n", gb / bench_time_fingerprint(gpu, map.in, true, self->burst));
    has_the_cpus_bits(self, &sum);
    bench_release(gpu, &map);
}

int main(int count, char **words) {
    const char *option = count == 2 ? words[1] : "";
    bool tiny = sb_equal(option, "--tiny");
    bench self = {.times_tiles = sb_equal(option, "--tiles"),
                  .all_same = true,
                  .rounds = tiny ? 1 : ROUNDS,
                  .burst = tiny ? 0 : burst_seconds};
    if (count > 1 && !tiny && !self.times_tiles)
        bench_require(SB_FAIL(SB_INVALID, "usage: bench_gpu [--tiles | --tiny]"));
    setenv("NVIDIA_TF32_OVERRIDE", "0", 1); // so fast mode is the vendors' best in float32, deterministic or not
    bench_require(sb_cuda_backend(0, SB_MODE_EXACT, &self.exact));
    bench_require(sb_cuda_backend(0, SB_MODE_FAST, &self.peer));
    bench_require(sb_cpu_backend(sb_isa_best(), sb_usable_cores(), &self.cpu));

    printf("%-26s %-8s %6s %6s  %-20s  %-6s %-28s %s\n", "TFLOP/s", "", "exact", "peer", "ratio (range)", "bits",
           "our kernel", "peer's");
    double least = tiny ? compare_products(&self, &(bench_product){"square 64", 64, 64, 64}, 1)
                        : compare_products(&self, squares, SB_COUNT(squares));
    printf("%s: the slowest large square runs at %.2f of cuBLAS in float32; the target is %.2f\n",
           least >= product_target ? "met" : "missed", least, product_target);
    if (tiny) {
        compare_convolutions(&self, &(layer){"3x3 8 at 8", 8, 8, 8, 3, 1, 1}, 1, 2);
    } else {
        compare_products(&self, others, SB_COUNT(others));
        compare_convolutions(&self, layers, SB_COUNT(layers), 16);
    }
    time_memory_passes(&self, tiny ? 64 : 64 * 56 * 56);
    if (!self.all_same)
        puts("WRONG: a result differs from the CPU's");
    sb_backend_destroy(self.exact);
    sb_backend_destroy(self.peer);
    sb_backend_destroy(self.cpu);
    return !self.all_same;
}
