// Fast mode's timing of kernels. It happens while a run is planned, before the run's own memory is taken.
#include <math.h>

#include "engine/kernels/cuda/cuda.h"
#include "engine/kernels/transfer.h"

enum { TIMED_RUNS = 3 };

typedef struct {
    const sb_cuda *cuda;
    sb_launch launch;
    void *operands;
    cudaEvent_t events[2];
} track;

static int64_t padded_bytes(const sb_tensor *tensor) {
    return sb_round_up(sb_span_of(tensor) * SB_ELEMENT_BYTES, SB_VENDOR_ALIGNMENT);
}

// Random values, since a GPU runs faster on zeros.
static sb_status make_operands(track *self) {
    const sb_backend *backend = &self->cuda->backend;
    sb_launch *launch = &self->launch;
    int64_t bytes = padded_bytes(&launch->out[0]);
    for (int i = 0; i < launch->input_count; i++)
        bytes += padded_bytes(&launch->in[i]);
    SB_TRY(sb_device_allocate(backend, bytes, &self->operands));
    launch->out[0].data = self->operands;
    char *next = (char *)self->operands + padded_bytes(&launch->out[0]);
    for (int i = 0; i < launch->input_count; next += padded_bytes(&launch->in[i++])) {
        launch->in[i].data = next;
        sb_launch draws = {SB_RANDOM, 0, 1, .out = {sb_dense(next, SB_F32, SB_SHAPE(sb_span_of(&launch->in[i])))}};
        SB_TRY(sb_cuda_random().run(backend, &draws, (sb_call){.stream = backend->stream}));
    }
    return SB_OK;
}

static sb_status time_once(const track *self, const sb_kernel *kernel, void *workspace, float *milliseconds) {
    const sb_cuda *cuda = self->cuda;
    SB_TRY(sb_cuda_check(cuda, cudaEventRecord(self->events[0], cuda->backend.stream), "timing kernels"));
    SB_TRY(sb_kernel_run(&cuda->backend, kernel, &self->launch, workspace));
    cudaError_t error = cudaEventRecord(self->events[1], cuda->backend.stream);
    error = error ? error : cudaEventSynchronize(self->events[1]);
    error = error ? error : cudaEventElapsedTime(milliseconds, self->events[0], self->events[1]);
    return sb_cuda_check(cuda, error, "timing kernels");
}

static sb_status time_kernel(const track *self, const sb_kernel *kernel, float *best) {
    void *workspace = NULL;
    sb_status status = sb_device_allocate(&self->cuda->backend, kernel->workspace_bytes, &workspace);
    *best = INFINITY;
    for (int run = 0; status == SB_OK && run <= TIMED_RUNS; run++) { // the first also loads the code
        float milliseconds = INFINITY;
        status = time_once(self, kernel, workspace, &milliseconds);
        *best = milliseconds < *best ? milliseconds : *best;
    }
    sb_device_free(&self->cuda->backend, workspace);
    return status;
}

static sb_status race(track *self, const sb_kernel *kernels, int count, int *fastest) {
    for (int i = 0; i < SB_COUNT(self->events); i++)
        SB_TRY(sb_cuda_check(self->cuda, cudaEventCreate(&self->events[i]), "timing kernels"));
    SB_TRY(make_operands(self));
    float least = INFINITY;
    sb_status status = SB_OK;
    for (int i = 0; i < count; i++) {
        float milliseconds;
        status = time_kernel(self, &kernels[i], &milliseconds);
        if (status != SB_OK) // a kernel that a library turns down leaves the GPU sound; one that crashed does not
            SB_TRY(sb_cuda_check(self->cuda, cudaStreamSynchronize(self->cuda->backend.stream), "timing kernels"));
        if (status == SB_OK && milliseconds < least) {
            least = milliseconds;
            *fastest = i;
        }
    }
    return least < INFINITY ? SB_OK : status;
}

sb_status sb_cuda_autotune(const sb_cuda *cuda, const sb_launch *launch, const sb_kernel *kernels, int count,
                           int *fastest) {
    track self = {cuda, *launch};
    sb_status status = race(&self, kernels, count, fastest);
    for (int i = 0; i < SB_COUNT(self.events); i++)
        if (self.events[i])
            cudaEventDestroy(self.events[i]);
    sb_device_free(&cuda->backend, self.operands);
    if (status == SB_NO_MEMORY)
        return SB_FAIL(status,
                       "%s. That was to time its kernels; --mode vendor times none, and more train.shards "
                       "make smaller tensors",
                       sb_last_error());
    return status;
}
