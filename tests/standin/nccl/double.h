// A double of NCCL, for ranks that are processes on one file system. They meet in a folder that the unique id names,
// and each message is a file. It has only the calls that samebits makes, and only communicators that do not block.
//
// Where NCCL would hang, corrupt data or return an error for a misuse, this ends the process. An operation moves on
// only while it is polled: it reaches the stream through ncclCommGetAsyncError, and ends through cudaStreamQuery.
#pragma once

#include <nccl.h>

#include "engine/kernels/cuda/nccl/profiler.h"
#include "tests/standin/standin.h"

#define REQUIRE(condition, ...) ((condition) ? (void)0 : standin_violation("NCCL: " __VA_ARGS__))

enum { MOST_RANKS = 64, MOST_CALLS = 4096 };

typedef enum { SEND, RECEIVE, ALL_GATHER, ALL_REDUCE } function;
typedef enum { RING, TREE, NVLS } algorithm;

// What the two sides of a message must agree on.
typedef struct {
    function function;
    size_t count;
    ncclDataType_t type;
} signature;

typedef struct {
    signature signature;
    const void *from;
    void *to;
    int peer;
    long number; // among the messages to or from that peer
    bool is_done;
} call;

typedef struct {
    algorithm algorithm;
    char protocol[16]; // "" leaves it to the size
} tuning;

struct ncclComm {
    char folder[NCCL_UNIQUE_ID_BYTES];
    int rank, size, gpu;
    enum { JOINING, IDLE, LAUNCHING, QUEUED, RUNNING, FAILED } state;
    long operations; // so far; joining is number 0
    int polls;       // in this state
    tuning tuning;

    // The operation: one collective, or a group of sends and receives.
    call calls[MOST_CALLS];
    int call_count;
    cudaStream_t stream;
    long sent[MOST_RANKS], received[MOST_RANKS];

    const sb_nccl_profiler *profiler; // or NULL
    void *profiler_context;
};

// mail.c

typedef struct {
    const char *kind;
    int from, to;
    long number;
} address;

void mail_make_id(ncclUniqueId *id);
void mail_open(ncclComm_t comm, const ncclUniqueId *id);
// The last rank to close removes the folder.
void mail_close(ncclComm_t comm);
// False if that address is taken.
bool mail_post(ncclComm_t comm, address where, const void *header, size_t header_bytes, const void *body, size_t bytes);
// False if there is no such message, or not any more.
bool mail_read(ncclComm_t comm, address where, size_t offset, void *into, size_t bytes);
void mail_remove(ncclComm_t comm, address where);

// operations.c

size_t bytes_of(signature of);
// Both need device memory to be open. The second says whether the operation is done.
void start_operation(ncclComm_t comm);
bool advance_operation(ncclComm_t comm);

// settings.c

void read_conf_file(void);
tuning read_tuning(void);
void load_profiler(ncclComm_t comm);
void tell_profiler(ncclComm_t comm);
// Whether STANDIN_<name> names this rank, and the operation has come at which it is to go wrong.
bool plays(ncclComm_t comm, const char *name);

// stream.c

int current_gpu(void);
void launch_operation(ncclComm_t comm);
void abandon_operation(ncclComm_t comm);
