#include "bench/timing.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

void bench_require(sb_status status) {
    if (status == SB_OK)
        return;
    fprintf(stderr, "%s\n", sb_last_error());
    exit(2);
}

static void *allocate(const sb_backend *backend, int64_t bytes) {
    void *memory;
    bench_require(sb_device_allocate(backend, bytes, &memory));
    return memory;
}

sb_tensor bench_tensor(const sb_backend *backend, sb_shape shape) {
    int64_t count = sb_shape_count(&shape);
    float *values = sb_allocate(count, sizeof *values);
    if (!values)
        bench_require(SB_NO_MEMORY);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = sb_unit_from_word((uint32_t)sb_hash_append((uint64_t)count, (uint64_t)i)) - 0.5F;
    void *memory = allocate(backend, count * SB_ELEMENT_BYTES);
    bench_require(sb_device_copy(backend, memory, values, count * SB_ELEMENT_BYTES, SB_TO_DEVICE));
    sb_free(values);
    return sb_dense(memory, SB_F32, shape);
}

void bench_release(const sb_backend *backend, const sb_launch *launch) {
    for (int i = 0; i < launch->input_count; i++)
        sb_device_free(backend, launch->in[i].data);
    for (int i = 0; i < launch->output_count; i++)
        sb_device_free(backend, launch->out[i].data);
}

static sb_tensor matrix(const sb_backend *backend, int64_t rows, int64_t columns, bool transposed) {
    return transposed ? sb_permute(bench_tensor(backend, SB_SHAPE(columns, rows)), (const int[]){1, 0})
                      : bench_tensor(backend, SB_SHAPE(rows, columns));
}

sb_launch bench_product_launch(const sb_backend *backend, const bench_product *shape) {
    sb_launch launch = {SB_PRODUCT, 2, 1, .alignment = SB_VECTOR_ALIGNMENT};
    launch.in[0] = matrix(backend, shape->m, shape->k, shape->a_transposed);
    launch.in[1] = matrix(backend, shape->k, shape->n, shape->b_transposed);
    launch.out[0] = matrix(backend, shape->m, shape->n, false);
    return launch;
}

sb_kernel bench_choose(const sb_backend *backend, const sb_launch *launch, const sb_choice *wish) {
    sb_kernel kernel;
    bench_require(sb_launch_check(launch));
    bench_require(backend->choose(backend, launch, wish, &kernel));
    return kernel;
}

typedef struct {
    const sb_backend *backend;
    const sb_kernel *kernel; // NULL for a fingerprint
    const sb_launch *launch;
    const sb_tensor *tensor;
    bool sketched;
    void *workspace, *result;
} work;

// Reading a result is what waits for a GPU.
static double time_runs(const work *self, int64_t runs) {
    const sb_backend *backend = self->backend;
    double start = sb_now();
    for (int64_t run = 0; run < runs; run++)
        bench_require(self->kernel ? sb_kernel_run(backend, self->kernel, self->launch, self->workspace)
                                   : backend->fingerprint(backend, self->tensor, self->sketched, self->result,
                                                          (sb_call){self->workspace, backend->stream}));
    float first;
    bench_require(sb_device_copy(backend, &first, self->result, sizeof first, SB_FROM_DEVICE));
    return (sb_now() - start) / (double)runs;
}

static double time_burst(work self, int64_t workspace_bytes, double burst) {
    self.workspace = allocate(self.backend, workspace_bytes);
    int64_t runs = 1;
    double seconds = time_runs(&self, runs);
    while (seconds * (double)runs < burst / 8)
        seconds = time_runs(&self, runs *= 2);
    seconds = time_runs(&self, (int64_t)(burst / seconds) + 1);
    sb_device_free(self.backend, self.workspace);
    return seconds;
}

double bench_time_kernel(const sb_backend *backend, const sb_kernel *kernel, const sb_launch *launch, double burst) {
    return time_burst((work){backend, kernel, launch, .result = launch->out[0].data}, kernel->workspace_bytes, burst);
}

double bench_time_fingerprint(const sb_backend *backend, const sb_tensor *tensor, bool sketched, double burst) {
    work self = {backend, .tensor = tensor, .sketched = sketched,
                 .result = allocate(backend, sizeof(sb_fingerprint_sums))};
    int64_t bytes = backend->fingerprint_workspace_bytes ? backend->fingerprint_workspace_bytes(tensor) : 0;
    double seconds = time_burst(self, bytes, burst);
    sb_device_free(backend, self.result);
    return seconds;
}
