// The module that links GPUs through NCCL. Its communicator does not block: a thread of NCCL's puts each call's work on
// the backend's stream, and until then the communicator is "in progress".
#include <stdlib.h>

#include "base/modules.h"
#include "base/text.h"
#include "capture/record.h"
#include "engine/kernels/cuda/cuda.h"
#include "engine/kernels/cuda/nccl/profiler.h"
#include "engine/kernels/cuda/nccl/variables.h"
#include "engine/ranks/nccl.h"

#define LIBRARY "NCCL"

_Static_assert(sizeof(sb_nccl_id) == sizeof(ncclUniqueId), "NCCL's id has changed");

typedef struct {
    sb_link link; // first, so that a pointer to one is a pointer to the other
    ncclComm_t communicator;
    cudaStream_t stream;
    sb_mode mode;
    int rank;
    const char *doing;    // for errors, which come later than the call
    const char *settings; // the last that were asked for
    sb_nccl_defaults defaults;
    sb_arena arena;
} nccl_link;

static nccl_link *begin(sb_link *link, const char *doing) {
    nccl_link *self = (nccl_link *)link;
    self->doing = doing;
    return self;
}

static bool has_failed(ncclResult_t result) {
    return result != ncclSuccess && result != ncclInProgress;
}

static sb_status check(ncclResult_t result, const char *doing) {
    if (!has_failed(result))
        return SB_OK;
    const char *detail = ncclGetLastError(NULL);
    return SB_FAIL(SB_SYSTEM, "NCCL failed while %s: %s%s%s", doing, ncclGetErrorString(result), *detail ? ": " : "",
                   detail);
}

static sb_status check_gpu(cudaError_t error, const char *doing) {
    return error == cudaSuccess ? SB_OK
                                : SB_FAIL(SB_SYSTEM, "the GPU failed while %s: %s (%s)", doing,
                                          cudaGetErrorString(error), cudaGetErrorName(error));
}

// A group must be ended even if a call in it failed.
static sb_status end_group(sb_status status, const char *doing) {
    ncclResult_t result = ncclGroupEnd();
    return status == SB_OK ? check(result, doing) : status;
}

static sb_status post(const nccl_link *self, sb_parcels outgoing, sb_parcels incoming) {
    for (int i = 0; i < outgoing.count; i++) {
        sb_parcel parcel = outgoing.items[i];
        SB_TRY(
            check(ncclSend(parcel.data, (size_t)parcel.bytes, ncclUint8, parcel.peer, self->communicator, self->stream),
                  self->doing));
    }
    for (int i = 0; i < incoming.count; i++) {
        sb_parcel parcel = incoming.items[i];
        SB_TRY(
            check(ncclRecv(parcel.data, (size_t)parcel.bytes, ncclUint8, parcel.peer, self->communicator, self->stream),
                  self->doing));
    }
    return SB_OK;
}

// In one group, since a send by itself waits for its receive.
static sb_status exchange(sb_link *link, sb_parcels outgoing, sb_parcels incoming) {
    const nccl_link *self = begin(link, "exchanging with other ranks");
    SB_TRY(check(ncclGroupStart(), self->doing));
    return end_group(post(self, outgoing, incoming), self->doing);
}

static sb_status all_gather(sb_link *link, void *all, int64_t bytes_each) {
    const nccl_link *self = begin(link, "gathering from all ranks");
    const char *own = (char *)all + self->rank * bytes_each;
    return check(ncclAllGather(own, all, (size_t)bytes_each, ncclUint8, self->communicator, self->stream), self->doing);
}

static sb_status all_reduce(sb_link *link, const float *own, float *sum, int64_t count) {
    const nccl_link *self = begin(link, "adding over all ranks");
    if (self->mode == SB_MODE_EXACT)
        return SB_FAIL(SB_INVALID, "in exact mode NCCL may only copy");
    sb_nccl_profiler_forget();
    return check(ncclAllReduce(own, sum, (size_t)count, ncclFloat32, ncclSum, self->communicator, self->stream),
                 self->doing);
}

static sb_status poll(sb_link *link, bool *done) {
    const nccl_link *self = (nccl_link *)link;
    *done = false;
    ncclResult_t state;
    SB_TRY(check(ncclCommGetAsyncError(self->communicator, &state), self->doing));
    if (state != ncclSuccess) // the work is not on the stream yet, so an idle stream says nothing
        return check(state, self->doing);
    cudaError_t error = cudaStreamQuery(self->stream);
    *done = error == cudaSuccess;
    return error == cudaErrorNotReady ? SB_OK : check_gpu(error, self->doing);
}

static sb_choice all_reduce_choice(sb_link *link) {
    nccl_link *self = (nccl_link *)link;
    sb_nccl_settings told = sb_nccl_profiler_settings();
    if (!sb_equal(told.text, self->settings))
        self->settings = sb_arena_copy(&self->arena, told.text);
    return (sb_choice){LIBRARY, self->settings};
}

static size_t version(void) {
    int code = 0;
    ncclGetVersion(&code);
    return (size_t)code;
}

static void describe(const sb_link *link, sb_arena *arena, sb_entries *environment) {
    const char *role = ((const nccl_link *)link)->mode == SB_MODE_EXACT ? SB_ROLE_MACHINE : SB_ROLE_KERNELS " " LIBRARY;
    const char *number = sb_arena_format(arena, "%zu.%zu.%zu", SB_VENDOR_VERSION_PARTS(version()));
    sb_entries_add(arena, environment, (sb_entry){"library.nccl", number, role});
    sb_nccl_describe_variables(role, arena, environment);
}

static void close_link(sb_link *link) {
    nccl_link *self = (nccl_link *)link;
    if (self->communicator)
        ncclCommAbort(self->communicator); // ncclCommDestroy would wait for the other ranks
    sb_nccl_unset_defaults(&self->defaults);
    sb_nccl_profiler_forget();
    sb_arena_release(&self->arena);
    sb_free(self);
}

static sb_status make_id(sb_nccl_id *id) {
    ncclUniqueId made;
    SB_TRY(check(ncclGetUniqueId(&made), "starting"));
    memcpy(id, &made, sizeof made);
    return SB_OK;
}

// NCCL's first call copies nccl.conf into the environment, and the user's settings there must win over our defaults, on
// every rank alike. A group gives the moment for that: after the first call, and before the connecting starts.
static sb_status join(nccl_link *self, int gpu, const sb_nccl_id *id, int size) {
    ncclUniqueId unique;
    memcpy(&unique, id, sizeof unique);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    if (setenv("NCCL_COMM_BLOCKING", "0", true) != 0) // it would overrule the config, and no deadline would hold
        return SB_FAIL_ERRNO("cannot set NCCL_COMM_BLOCKING");
    SB_TRY(check_gpu(cudaSetDevice(gpu), self->doing));
    SB_TRY(check(ncclGroupStart(), self->doing));
    sb_status status =
        check(ncclCommInitRankConfig(&self->communicator, size, unique, self->rank, &config), self->doing);
    return end_group(status == SB_OK ? sb_nccl_set_defaults(self->mode, &self->defaults) : status, self->doing);
}

static sb_status open_link(const sb_backend *gpu, sb_mode mode, const sb_nccl_id *id, int rank, int size,
                           sb_link **link) {
    if (!gpu->stream)
        return SB_FAIL(SB_UNSUPPORTED, "NCCL links only GPUs");
    nccl_link *self = sb_allocate(1, sizeof *self);
    if (!self)
        return SB_NO_MEMORY;
    *self = (nccl_link){{exchange, all_gather, all_reduce, poll, all_reduce_choice, describe, close_link},
                        .stream = gpu->stream,
                        .mode = mode,
                        .rank = rank,
                        .doing = "connecting the ranks",
                        .settings = ""};
    sb_status status = join(self, sb_cuda_of(gpu)->ordinal, id, size);
    if (status == SB_OK)
        *link = &self->link;
    else
        close_link(&self->link);
    return status;
}

static const sb_nccl_module module = {version, make_id, open_link};
SB_MODULE(module);
