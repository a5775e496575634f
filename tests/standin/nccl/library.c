// NCCL's calls: a communicator's life, groups, and the rules that one rank can check by itself.
#include <stdlib.h>
#include <string.h>

#include "tests/standin/nccl/double.h"

int cuDeviceGetUuid(cudaUUID_t *uuid, int device);

enum { POLLS_IN_PROGRESS = 2 }; // so that a caller who takes an idle stream for done work is caught

static ncclComm_t only; // this process's communicator, or NULL
static int group_depth;
static bool group_has_work;
static const char *last_error = "";

typedef struct {
    int size;
    cudaUUID_t gpu;
    tuning tuning;
} greeting;

ncclResult_t ncclGetVersion(int *version) {
    *version = (int)standin_setting("NCCL_VERSION", NCCL_VERSION_CODE);
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclSuccess ? "no error" : "a pretended error";
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    return last_error;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    read_conf_file();
    mail_make_id(uniqueId);
    return ncclSuccess;
}

static greeting greeting_of(ncclComm_t comm) {
    greeting own = {comm->size, .tuning = comm->tuning};
    cuDeviceGetUuid(&own.gpu, comm->gpu);
    return own;
}

static void start_joining(ncclComm_t comm) {
    comm->tuning = read_tuning();
    load_profiler(comm);
    greeting own = greeting_of(comm);
    if (!plays(comm, "NCCL_HANGS") && !plays(comm, "NCCL_FAILS"))
        REQUIRE(mail_post(comm, (address){"greeting", comm->rank}, &own, sizeof own, "", 0),
                "two processes joined as rank %d", comm->rank);
}

static bool all_have_joined(ncclComm_t comm) {
    greeting own = greeting_of(comm), other;
    int joined = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        if (!mail_read(comm, (address){"greeting", rank}, 0, &other, sizeof other))
            continue;
        joined++;
        REQUIRE(other.size == own.size, "rank %d counts %d ranks, and rank %d counts %d", comm->rank, own.size, rank,
                other.size);
        REQUIRE(rank == comm->rank || memcmp(&other.gpu, &own.gpu, sizeof own.gpu) != 0,
                "ranks %d and %d are on one GPU", comm->rank, rank);
        REQUIRE(memcmp(&other.tuning, &own.tuning, sizeof own.tuning) == 0,
                "ranks %d and %d differ in NCCL_ALGO or NCCL_PROTO", comm->rank, rank);
    }
    return joined == comm->size;
}

ncclResult_t ncclGroupStart(void) {
    group_depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    REQUIRE(group_depth > 0, "ncclGroupEnd has no group to end");
    if (--group_depth > 0 || !group_has_work)
        return ncclSuccess;
    group_has_work = false;
    only->polls = 0;
    if (only->state == JOINING) {
        start_joining(only);
    } else {
        only->state = LAUNCHING;
        only->operations++;
    }
    return ncclInProgress;
}

// Every call is a group by itself, or a part of the one that is open.
static ncclResult_t submit(void) {
    ncclGroupStart();
    group_has_work = true;
    return ncclGroupEnd();
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t *config) {
    read_conf_file();
    const char *blocking = getenv("NCCL_COMM_BLOCKING");
    REQUIRE(config && config->magic == ((ncclConfig_t)NCCL_CONFIG_INITIALIZER).magic,
            "the config is not from NCCL_CONFIG_INITIALIZER");
    REQUIRE(blocking ? strcmp(blocking, "0") == 0 : config->blocking == 0,
            "a communicator that blocks cannot be aborted safely");
    REQUIRE(0 <= rank && rank < nranks && nranks <= MOST_RANKS, "there is no rank %d of %d", rank, nranks);
    REQUIRE(!only, "two communicators in one process are not pretended");
    *comm = only = calloc(1, sizeof *only);
    REQUIRE(only, "the host has no room for a communicator");
    only->rank = rank;
    only->size = nranks;
    only->gpu = current_gpu();
    only->state = JOINING;
    mail_open(only, &commId);
    return submit();
}

static void require_outside_group(ncclComm_t comm, const char *name) {
    REQUIRE(comm && comm == only, "%s was given no live communicator", name);
    REQUIRE(group_depth == 0, "%s was called in a group, whose work starts only at its end", name);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    require_outside_group(comm, "ncclCommGetAsyncError");
    bool is_due = ++comm->polls > POLLS_IN_PROGRESS;
    if (is_due && plays(comm, "NCCL_FAILS") && comm->state != LAUNCHING) {
        comm->state = FAILED;
        last_error = "the network is down";
    } else if (is_due && comm->state == JOINING && all_have_joined(comm)) {
        comm->state = IDLE;
    } else if (is_due && comm->state == LAUNCHING) {
        tell_profiler(comm);
        launch_operation(comm);
    }
    bool in_progress = comm->state == JOINING || comm->state == LAUNCHING;
    *asyncError = comm->state == FAILED ? ncclSystemError : in_progress ? ncclInProgress : ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    require_outside_group(comm, "ncclCommAbort");
    abandon_operation(comm);
    if (comm->profiler)
        comm->profiler->finish(comm->profiler_context);
    mail_close(comm);
    free(comm);
    only = NULL;
    return ncclSuccess;
}

__attribute__((destructor)) static void check_for_leaks(void) {
    REQUIRE(!only, "a communicator was never aborted");
}

static bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    return a && b && (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}

static void check_memory(ncclComm_t comm, const call *added) {
    function called = added->signature.function;
    size_t bytes = bytes_of(added->signature), to_bytes = called == ALL_GATHER ? bytes * (size_t)comm->size : bytes;
    REQUIRE((called == RECEIVE || standin_is_device_memory(added->from, bytes)) &&
                (called == SEND || standin_is_device_memory(added->to, to_bytes)),
            "a buffer is not in device memory");
    size_t own_place = called == ALL_GATHER ? bytes * (size_t)comm->rank : 0;
    REQUIRE(!overlap(added->from, bytes, added->to, to_bytes) || added->from == (char *)added->to + own_place,
            "a collective's buffers overlap, but it is not in place");
    for (const call *other = comm->calls; other < comm->calls + comm->call_count; other++) {
        size_t other_bytes = bytes_of(other->signature);
        REQUIRE(!overlap(added->to, bytes, other->to, other_bytes) &&
                    !overlap(added->to, bytes, other->from, other_bytes) &&
                    !overlap(added->from, bytes, other->to, other_bytes),
                "a group receives into memory that it also sends or receives");
    }
}

static bool is_collective(const call *self) {
    return self->signature.function == ALL_GATHER || self->signature.function == ALL_REDUCE;
}

static ncclResult_t add_call(ncclComm_t comm, cudaStream_t stream, call added) {
    REQUIRE(comm && comm == only, "a call was given no live communicator");
    REQUIRE(comm->state != FAILED, "a communicator was used after its error");
    REQUIRE(comm->state != JOINING && comm->state != LAUNCHING, "a communicator was used while it is in progress");
    REQUIRE(comm->state == IDLE, "a call came before the last one was polled to its end");
    REQUIRE(is_collective(&added) || (0 <= added.peer && added.peer < comm->size && added.peer != comm->rank),
            "rank %d is not another rank", added.peer);
    REQUIRE(comm->call_count == 0 || (comm->call_count < MOST_CALLS && stream == comm->stream &&
                                      !is_collective(&added) && !is_collective(comm->calls)),
            "only groups of up to %d sends and receives on one stream are pretended", MOST_CALLS);
    if (added.signature.count == 0 && is_collective(&added))
        return ncclSuccess;
    check_memory(comm, &added);
    comm->stream = stream;
    comm->calls[comm->call_count++] = added;
    return submit();
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
    return add_call(comm, stream, (call){{SEND, count, datatype}, sendbuff, NULL, peer});
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
    return add_call(comm, stream, (call){{RECEIVE, count, datatype}, NULL, recvbuff, peer});
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
    return add_call(comm, stream, (call){{ALL_GATHER, sendcount, datatype}, sendbuff, recvbuff});
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    REQUIRE(!standin_setting("NCCL_COPIES_ONLY", 0), "ncclAllReduce computes, and only copies are allowed");
    REQUIRE(datatype == ncclFloat32 && op == ncclSum, "only sums of float32 are pretended");
    return add_call(comm, stream, (call){{ALL_REDUCE, count, datatype}, sendbuff, recvbuff});
}
