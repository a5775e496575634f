// Streams, events and launches. All streams share one queue.
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/fpu.h"
#include "tests/standin/machine.h"
#include "tests/standin/threads.h"

enum { MOST_ARGUMENT_BYTES = 4096 };

// NOLINTBEGIN(bugprone-reserved-identifier): the tags are CUDA's
struct CUstream_st {
    bool is_open;
};

struct CUevent_st {
    double time;
    bool has_happened;
};
// NOLINTEND(bugprone-reserved-identifier)

typedef struct task {
    struct task *next;
    void (*work)(const void *arguments);
    alignas(max_align_t) char arguments[];
} task;

static task *first, **last = &first;
static double clock_milliseconds;

void standin_enqueue(cudaStream_t stream, void (*work)(const void *arguments), const void *arguments, size_t bytes) {
    if (!stream || !stream->is_open)
        standin_violation("work went to the default stream, which does not wait for a non-blocking one");
    task *added = malloc(sizeof *added + bytes);
    if (!added)
        standin_violation("the host has no room for a task");
    *added = (task){NULL, work};
    memcpy(added->arguments, arguments, bytes);
    *last = added;
    last = &added->next;
}

void standin_spend(double milliseconds) {
    clock_milliseconds += milliseconds;
}

void standin_drain(void) {
    if (!first)
        return;
    standin_counted.waits++;
    sb_fpu_state found = sb_fpu_enter();
    if (standin_setting("FLUSHES_DENORMALS", 0)) // as a build with -ftz would
        sb_fpu_leave(0x9FC0);
    standin_open_memory(true);
    while (first) {
        task *done = first;
        done->work(done->arguments);
        first = done->next;
        free(done);
    }
    last = &first;
    standin_open_memory(false);
    sb_fpu_leave(found);
}

cudaError_t cudaSetDevice(int device) {
    if (standin_setting("DRIVER", CUDART_VERSION) / 1000 < CUDART_VERSION / 1000)
        return cudaErrorInsufficientDriver;
    return device < standin_setting("GPUS", 1) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func) {
    *attr = (struct cudaFuncAttributes){.binaryVersion = standin_capability(), .ptxVersion = standin_capability()};
    return func ? (cudaError_t)standin_setting("LOAD_ERROR", cudaSuccess) : cudaErrorInvalidDeviceFunction;
}

cudaError_t cudaGetLastError(void) {
    return cudaSuccess;
}

const char *cudaGetErrorName(cudaError_t error) {
    return error ? "cudaErrorPretended" : "cudaSuccess";
}

const char *cudaGetErrorString(cudaError_t error) {
    return error ? "a pretended error" : "no error";
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    (void)flags;
    *pStream = malloc(sizeof **pStream);
    if (!*pStream)
        return cudaErrorMemoryAllocation;
    (*pStream)->is_open = true;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    if (stream)
        standin_drain();
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    *event = calloc(1, sizeof **event);
    return *event ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    (void)flags;
    return cudaEventCreate(event);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    static _Thread_local enum cudaStreamCaptureMode current = cudaStreamCaptureModeGlobal;
    enum cudaStreamCaptureMode found = current;
    current = *mode;
    *mode = found;
    return cudaSuccess;
}

static void stamp(const void *arguments) {
    **(const cudaEvent_t *)arguments = (struct CUevent_st){clock_milliseconds, true};
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    event->has_happened = false;
    standin_enqueue(stream, stamp, &event, sizeof(cudaEvent_t));
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    if (!event->has_happened)
        standin_drain();
    return (cudaError_t)standin_setting("WAIT_ERROR", cudaSuccess);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    *ms = (float)(end->time - start->time);
    return start->has_happened && end->has_happened ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    standin_drain();
    free(event);
    return cudaSuccess;
}

typedef struct {
    const standin_kernel *kernel;
    unsigned blocks, threads;
    alignas(max_align_t) char arguments[MOST_ARGUMENT_BYTES];
} launch;

static void run_launch(const void *arguments) {
    const launch *self = arguments;
    standin_run_grid(self->kernel, self->blocks, self->threads, self->arguments);
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMem,
                             cudaStream_t stream) {
    launch work = {func, gridDim.x, blockDim.x};
    if (!func || work.kernel->argument_bytes > MOST_ARGUMENT_BYTES)
        standin_violation("a launch has no kernel, or too many arguments");
    if (gridDim.x < 1 || gridDim.x > INT32_MAX || gridDim.y * gridDim.z * blockDim.y * blockDim.z != 1 ||
        sharedMem != 0)
        standin_violation("a grid of %u blocks is out of range, or not of the plain kind", gridDim.x);
    memcpy(work.arguments, args[0], work.kernel->argument_bytes);
    standin_enqueue(stream, run_launch, &work, sizeof work);
    return cudaSuccess;
}
