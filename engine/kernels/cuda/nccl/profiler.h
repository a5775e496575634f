// NCCL tells which algorithm it took only to its log and to a profiler plugin, so this module is also such a plugin.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <nccl.h>

// Version 4 of the plugins' interface, as far as we use it. NCCL knows it from 2.27 on, and installs no header for it.
enum { SB_NCCL_GROUP_EVENT = 1, SB_NCCL_COLLECTIVE_EVENT = 2 };

typedef struct {
    uint8_t type;
    void *parent;
    int rank;
    // Of a collective.
    uint64_t sequence;
    const char *function;
    const void *from;
    void *to;
    size_t count;
    int root;
    const char *datatype;
    uint8_t channels, warps;
    const char *algorithm, *protocol;
} sb_nccl_event;

typedef struct {
    const char *name;
    ncclResult_t (*start)(void **context, int *wanted_events, const char *name, uint64_t hash, int nodes, int size,
                          int rank, void *logger);
    ncclResult_t (*begin_event)(void *context, void **handle, sb_nccl_event *event);
    ncclResult_t (*end_event)(void *handle);
    ncclResult_t (*change_event)(void *handle, int state, void *details);
    ncclResult_t (*finish)(void *context);
} sb_nccl_profiler;

// For NCCL_PROFILER_PLUGIN.
const char *sb_nccl_profiler_path(void);

typedef struct {
    char text[128];
} sb_nccl_settings;

// "algorithm=RING protocol=SIMPLE channels=2" for the last all-reduce that NCCL told of since `forget`; with none, the
// algorithm and the protocol are "unknown".
sb_nccl_settings sb_nccl_profiler_settings(void);
void sb_nccl_profiler_forget(void);
