// What the calls do. The messages from one rank to another are numbered, whatever call they are of, so two ranks that
// make their calls in different orders meet a message that they did not expect.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/standin/nccl/double.h"

static const char *const names[] = {"ncclSend", "ncclRecv", "ncclAllGather", "ncclAllReduce"};

typedef struct {
    signature signature;
    bool also_receives; // the sender's group does, from the rank that this is for
} header;

size_t bytes_of(signature of) {
    REQUIRE(of.type == ncclInt8 || of.type == ncclUint8 || of.type == ncclFloat32, "type %d is not pretended", of.type);
    return of.count * (of.type == ncclFloat32 ? sizeof(float) : 1);
}

static address to(ncclComm_t comm, int peer, long number) {
    return (address){"data", comm->rank, peer, number};
}

static address from(ncclComm_t comm, int peer, long number) {
    return (address){"data", peer, comm->rank, number};
}

static bool receives_from(ncclComm_t comm, int peer) {
    for (int i = 0; i < comm->call_count; i++)
        if (comm->calls[i].signature.function == RECEIVE && comm->calls[i].peer == peer)
            return true;
    return false;
}

static long post(ncclComm_t comm, const call *self, int peer) {
    header head;
    memset(&head, 0, sizeof head);
    head.signature = self->signature;
    head.also_receives = receives_from(comm, peer);
    mail_post(comm, to(comm, peer, comm->sent[peer]), &head, sizeof head, self->from, bytes_of(self->signature));
    return comm->sent[peer]++;
}

// For a collective, the bytes are those that a ring would send.
static void log_traffic(ncclComm_t comm, signature of) {
    const char *path = getenv("STANDIN_NCCL_LOG");
    if (!path || of.function == RECEIVE)
        return;
    size_t others = (size_t)comm->size - 1, bytes = bytes_of(of);
    bytes = of.function == SEND         ? bytes
            : of.function == ALL_GATHER ? others * bytes
                                        : 2 * others * bytes / (others + 1);
    FILE *log = fopen(path, "a");
    REQUIRE(log, "the host cannot write %s", path);
    fprintf(log, "%d %s %zu\n", comm->rank, names[of.function], bytes);
    fclose(log);
}

void start_operation(ncclComm_t comm) {
    for (call *self = comm->calls; self < comm->calls + comm->call_count; self++) {
        log_traffic(comm, self->signature);
        if (self->signature.function == SEND)
            self->number = post(comm, self, self->peer);
        else if (self->signature.function == RECEIVE)
            self->number = comm->received[self->peer]++;
        else
            for (int peer = 0; peer < comm->size; peer++)
                post(comm, self, peer);
    }
}

static bool has_arrived(ncclComm_t comm, const call *self, address where) {
    header head;
    if (!mail_read(comm, where, 0, &head, sizeof head))
        return false;
    signature ours = self->signature, theirs = head.signature;
    REQUIRE(theirs.function == (ours.function == RECEIVE ? SEND : ours.function) && theirs.count == ours.count &&
                theirs.type == ours.type,
            "the calls do not match: %s of %zu items of type %d on rank %d, and %s of %zu of type %d on rank %d",
            names[ours.function], ours.count, ours.type, comm->rank, names[theirs.function], theirs.count, theirs.type,
            where.from);
    return true;
}

static void take(ncclComm_t comm, address where, void *into, size_t bytes) {
    mail_read(comm, where, sizeof(header), into, bytes);
    mail_remove(comm, where);
}

// It is done once the peer has taken the message.
static bool advance_send(ncclComm_t comm, const call *self) {
    header next, ours;
    // Read first: a peer that has posted what we will not take in this operation takes nothing more of ours after it.
    bool peer_waits = mail_read(comm, from(comm, self->peer, comm->received[self->peer]), 0, &next, sizeof next);
    if (!mail_read(comm, to(comm, self->peer, self->number), 0, &ours, sizeof ours))
        return true;
    REQUIRE(!peer_waits || next.also_receives || next.signature.function != SEND,
            "ranks %d and %d each wait for the other to receive; their sends and receives need a group", comm->rank,
            self->peer);
    return false;
}

static bool advance_receive(ncclComm_t comm, const call *self) {
    address where = from(comm, self->peer, self->number);
    if (!has_arrived(comm, self, where))
        return false;
    take(comm, where, self->to, bytes_of(self->signature));
    return true;
}

// Whose value a chunk's sum starts with; the ranks after it follow. In a ring each chunk ends on a rank of its own. On
// one host a tree is a chain. A switch adds in an order that changes from run to run.
static size_t first_rank(ncclComm_t comm, size_t chunk) {
    switch (comm->tuning.algorithm) {
    case RING: return chunk + 1;
    case TREE: return 0;
    default: return strtoul(strrchr(comm->folder, '-') + 1, NULL, 16) >> chunk % 48;
    }
}

static void add(ncclComm_t comm, const float *parts, size_t count, float *sums) {
    size_t size = (size_t)comm->size, chunk_length = (count + size - 1) / size;
    for (size_t i = 0; i < count; i++) {
        size_t first = first_rank(comm, i / chunk_length) % size;
        sums[i] = parts[first * count + i];
        for (size_t hop = 1; hop < size; hop++)
            sums[i] += parts[(first + hop) % size * count + i];
    }
}

static bool advance_collective(ncclComm_t comm, const call *self) {
    int arrived = 0;
    for (int peer = 0; peer < comm->size; peer++)
        arrived += has_arrived(comm, self, from(comm, peer, comm->received[peer]));
    if (arrived < comm->size)
        return false;
    size_t bytes = bytes_of(self->signature);
    char *parts = self->signature.function == ALL_GATHER ? self->to : calloc((size_t)comm->size, bytes);
    REQUIRE(parts, "the host has no room for %zu bytes a rank", bytes);
    for (int peer = 0; peer < comm->size; peer++)
        take(comm, from(comm, peer, comm->received[peer]++), parts + (size_t)peer * bytes, bytes);
    if (parts != self->to) {
        add(comm, (const float *)parts, self->signature.count, self->to);
        free(parts);
    }
    return true;
}

bool advance_operation(ncclComm_t comm) {
    bool all_done = true;
    for (call *self = comm->calls; self < comm->calls + comm->call_count; self++) {
        if (!self->is_done)
            self->is_done = self->signature.function == SEND      ? advance_send(comm, self)
                            : self->signature.function == RECEIVE ? advance_receive(comm, self)
                                                                  : advance_collective(comm, self);
        all_done &= self->is_done;
    }
    return all_done;
}
