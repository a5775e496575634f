// What the environment decides: the algorithm and the protocol, the profiler that is told of them, and faults.
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tests/standin/nccl/double.h"

// As the debugging information of libnccl 2.28.9 has them.
_Static_assert(offsetof(sb_nccl_event, function) == 32 && offsetof(sb_nccl_event, channels) == 80 &&
                   offsetof(sb_nccl_event, algorithm) == 88 && offsetof(sb_nccl_event, protocol) == 96,
               "this is not NCCL's ncclProfilerEventDescr_v4_t");

enum { FIRST_WITH_PROFILER_V4 = 22700, MOST_LOW_LATENCY_BYTES = 1 << 16 };

static const char *const algorithms[] = {"RING", "TREE", "NVLS"};

bool plays(ncclComm_t comm, const char *name) {
    return standin_setting(name, -1) == comm->rank && comm->operations >= standin_setting("NCCL_FAULT_AT", 1);
}

// Once, and without replacing a variable that is set.
void read_conf_file(void) {
    static bool has_read;
    const char *path = getenv("NCCL_CONF_FILE");
    FILE *file = path && !has_read ? fopen(path, "r") : NULL;
    has_read = true;
    if (!file)
        return;
    for (char name[64], value[256]; fscanf(file, " %63[^=]=%255[^\n]", name, value) == 2;)
        setenv(name, value, false);
    fclose(file);
}

tuning read_tuning(void) {
    tuning read = {standin_setting("NCCL_SWITCH", 0) ? NVLS : RING};
    const char *wanted = getenv("NCCL_ALGO"), *protocol = getenv("NCCL_PROTO");
    if (wanted) {
        for (read.algorithm = RING; strcasecmp(wanted, algorithms[read.algorithm]) != 0; read.algorithm++)
            REQUIRE(read.algorithm < NVLS, "NCCL_ALGO=%s is not pretended", wanted);
    }
    for (size_t i = 0; protocol && protocol[i] && i < sizeof read.protocol - 1; i++)
        read.protocol[i] = (char)toupper(protocol[i]);
    return read;
}

void load_profiler(ncclComm_t comm) {
    const char *path = getenv("NCCL_PROFILER_PLUGIN");
    int version, wanted_events = 0;
    ncclGetVersion(&version);
    void *plugin = path && version >= FIRST_WITH_PROFILER_V4 ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    const sb_nccl_profiler *profiler = plugin ? dlsym(plugin, "ncclProfiler_v4") : NULL;
    if (profiler &&
        !profiler->start(&comm->profiler_context, &wanted_events, NULL, 0, 1, comm->size, comm->rank, NULL) &&
        wanted_events & SB_NCCL_COLLECTIVE_EVENT)
        comm->profiler = profiler;
}

// With one rank NCCL only copies, and tells of nothing.
void tell_profiler(ncclComm_t comm) {
    if (!comm->profiler || comm->size == 1)
        return;
    void *group = NULL, *handle = NULL;
    comm->profiler->begin_event(comm->profiler_context, &group, &(sb_nccl_event){SB_NCCL_GROUP_EVENT});
    if (!group)
        return;
    signature of = comm->calls[0].signature;
    if (of.function == ALL_GATHER || of.function == ALL_REDUCE) {
        algorithm taken = of.function == ALL_REDUCE ? comm->tuning.algorithm : RING;
        const char *by_size = bytes_of(of) <= MOST_LOW_LATENCY_BYTES && taken != NVLS ? "LL" : "SIMPLE";
        sb_nccl_event event = {SB_NCCL_COLLECTIVE_EVENT,
                               group,
                               comm->rank,
                               .function = of.function == ALL_REDUCE ? "AllReduce" : "AllGather",
                               .count = of.count,
                               .channels = 1,
                               .algorithm = algorithms[taken],
                               .protocol = *comm->tuning.protocol ? comm->tuning.protocol : by_size};
        comm->profiler->begin_event(comm->profiler_context, &handle, &event);
        comm->profiler->end_event(handle);
    }
    comm->profiler->end_event(group);
}
