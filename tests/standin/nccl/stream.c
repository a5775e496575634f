// An operation's time on the stream. The module has a copy of the CUDA runtime to itself, and these are the calls of it
// that concern NCCL; the others are the stand-in's.
#include "tests/standin/nccl/double.h"

static int gpu;
static ncclComm_t on_stream; // or NULL
static bool is_querying;

int current_gpu(void) {
    return gpu;
}

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= standin_setting("GPUS", 1))
        return cudaErrorInvalidDevice;
    gpu = device;
    return cudaSuccess;
}

static void run_kernel(const void *arguments) {
    (void)arguments;
    ncclComm_t comm = on_stream;
    if (!comm)
        return;
    REQUIRE(is_querying, "the stream was waited for with an operation on it, which never ends if a rank is gone");
    if (plays(comm, "NCCL_HANGS") || plays(comm, "NCCL_FAILS"))
        return;
    if (comm->state == QUEUED) {
        start_operation(comm);
        comm->state = RUNNING;
    } else if (advance_operation(comm)) {
        comm->state = IDLE;
        comm->call_count = 0;
        on_stream = NULL;
    }
}

void launch_operation(ncclComm_t comm) {
    REQUIRE(!on_stream, "two communicators at work at once are not pretended");
    on_stream = comm;
    comm->state = QUEUED;
    standin_enqueue(comm->stream, run_kernel, "", 0);
}

void abandon_operation(ncclComm_t comm) {
    if (on_stream != comm)
        return;
    on_stream = NULL;
    cudaStreamSynchronize(comm->stream);
}

// The stand-in's work cannot pause, so a kernel that is not done goes back on the stream.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
    is_querying = true;
    cudaStreamSynchronize(stream);
    is_querying = false;
    if (!on_stream)
        return cudaSuccess;
    standin_enqueue(on_stream->stream, run_kernel, "", 0);
    return on_stream->stream == stream ? cudaErrorNotReady : cudaSuccess;
}
