// A way to move bytes between ranks. MPI's link moves the host's memory, and NCCL's a GPU's, behind the work that its
// backend has queued.
//
// A call only starts the work, so that waiting can have a deadline. The caller polls until it is done before the next
// call, and leaves the memory alone meanwhile. After a failure a link can only be closed.
#pragma once

#include <stdbool.h>

#include "engine/kernels/backend.h"

// Those between two ranks pair up in their order, and must be of one size. None is empty, or for the rank itself.
typedef struct {
    int peer;
    void *data;
    int64_t bytes;
} sb_parcel;

typedef struct {
    sb_parcel *items;
    int count;
} sb_parcels;

typedef struct sb_link sb_link;
struct sb_link {
    // These two only copy. Every rank calls `all_gather`, with its own part in its place among `all`.
    sb_status (*exchange)(sb_link *link, sb_parcels outgoing, sb_parcels incoming);
    sb_status (*all_gather)(sb_link *link, void *all, int64_t bytes_each);
    // Adds in the library's own order. The two arrays lie apart.
    sb_status (*all_reduce)(sb_link *link, const float *own, float *sum, int64_t count);
    sb_status (*poll)(sb_link *link, bool *done);

    // The library's name, and "algorithm=A protocol=P" and more for the last all-reduce. It lives as long as the link.
    sb_choice (*all_reduce_choice)(sb_link *link);
    // Adds the library's version and the variables that steer it. NULL if it has no library of its own.
    void (*describe)(const sb_link *link, sb_arena *arena, sb_entries *environment);
    // Never waits for another rank, and abandons any work that is under way.
    void (*close)(sb_link *link);
};
