#include "engine/kernels/cuda/nccl/profiler.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "base/text.h"

#define UNKNOWN "algorithm=unknown protocol=unknown"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // NCCL calls from threads of its own
static sb_nccl_settings last = {UNKNOWN};

static void remember(sb_nccl_settings settings) {
    pthread_mutex_lock(&lock);
    last = settings;
    pthread_mutex_unlock(&lock);
}

void sb_nccl_profiler_forget(void) {
    remember((sb_nccl_settings){UNKNOWN});
}

sb_nccl_settings sb_nccl_profiler_settings(void) {
    pthread_mutex_lock(&lock);
    sb_nccl_settings settings = last;
    pthread_mutex_unlock(&lock);
    return settings;
}

const char *sb_nccl_profiler_path(void) {
    Dl_info module;
    return dladdr(&last, &module) ? module.dli_fname : "none";
}

static ncclResult_t start(void **context, int *wanted_events, const char *name, uint64_t hash, int nodes, int size,
                          int rank, void *logger) {
    (void)name, (void)hash, (void)nodes, (void)size, (void)rank, (void)logger;
    *context = &last;
    *wanted_events = SB_NCCL_GROUP_EVENT | SB_NCCL_COLLECTIVE_EVENT;
    return ncclSuccess;
}

static ncclResult_t begin_event(void *context, void **handle, sb_nccl_event *event) {
    *handle = context; // some releases leave out the collectives of a group that got no handle
    if (event->type != SB_NCCL_COLLECTIVE_EVENT || !sb_equal(event->function, "AllReduce") || !event->algorithm ||
        !event->protocol)
        return ncclSuccess;
    sb_nccl_settings settings;
    snprintf(settings.text, sizeof settings.text, "algorithm=%s protocol=%s channels=%d", event->algorithm,
             event->protocol, event->channels);
    remember(settings);
    return ncclSuccess;
}

static ncclResult_t change_event(void *handle, int state, void *details) {
    (void)handle, (void)state, (void)details;
    return ncclSuccess;
}

static ncclResult_t let_go(void *handle) {
    (void)handle;
    return ncclSuccess;
}

__attribute__((visibility("default")))
const sb_nccl_profiler ncclProfiler_v4 = {"samebits", start, begin_event, let_go, change_event, let_go};
