#include "engine/kernels/cuda/nccl/variables.h"

#include <stdlib.h>

#include "base/integers.h"
#include "engine/kernels/cuda/nccl/profiler.h"

static sb_status set_default(const char *name, const char *value, sb_nccl_defaults *set) {
    const char *given = getenv(name);
    if (given && *given)
        return SB_OK;
    if (setenv(name, value, true) != 0)
        return SB_FAIL_ERRNO("cannot set %s", name);
    set->names[set->count++] = name;
    return SB_OK;
}

sb_status sb_nccl_set_defaults(sb_mode mode, sb_nccl_defaults *set) {
    if (mode == SB_MODE_EXACT)
        return SB_OK;
    SB_TRY(set_default("NCCL_PROFILER_PLUGIN", sb_nccl_profiler_path(), set));
    if (mode == SB_MODE_FAST)
        return SB_OK;
    // Switches that add (NVLS and CollNet) promise no order. A ring's follows from the wiring and from how the array is
    // cut, which goes by the protocol.
    SB_TRY(set_default("NCCL_ALGO", "Ring", set));
    return set_default("NCCL_PROTO", "Simple", set);
}

void sb_nccl_unset_defaults(const sb_nccl_defaults *set) {
    for (int i = 0; i < set->count; i++)
        unsetenv(set->names[i]);
}

static const char *const with_plain_values[] = {
    // The algorithm and the protocol
    "NCCL_ALGO", "NCCL_PROTO", "NCCL_NVLS_ENABLE", "NCCL_COLLNET_ENABLE", "NCCL_COLLNET_NODE_THRESHOLD",
    "NCCL_LL128_C2C", "NCCL_NET_OVERHEAD",
    // How an array is cut into channels and chunks
    "NCCL_MIN_CTAS", "NCCL_MAX_CTAS", "NCCL_CTA_POLICY", "NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_NRINGS",
    "NCCL_MAX_NRINGS", "NCCL_NVLS_NCHANNELS", "NCCL_NTHREADS", "NCCL_LL128_NTHREADS", "NCCL_THREAD_THRESHOLDS",
    "NCCL_BUFFSIZE", "NCCL_LL_BUFFSIZE", "NCCL_LL128_BUFFSIZE", "NCCL_NVLS_CHUNKSIZE", "NCCL_NVLSTREE_MAX_CHUNKSIZE",
    // Which paths the rings and trees may take
    "NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL", "NCCL_SHM_DISABLE", "NCCL_NVB_DISABLE", "NCCL_PXN_DISABLE",
    "NCCL_MNNVL_ENABLE", "NCCL_IB_DISABLE", "NCCL_NET", "NCCL_NET_GDR_LEVEL", "NCCL_CROSS_NIC"};

// A path may hold a user's name, and run files are shared.
static const char *const with_paths[] = {"NCCL_TOPO_FILE", "NCCL_GRAPH_FILE", "NCCL_TUNER_PLUGIN", "NCCL_NET_PLUGIN",
                                         "NCCL_ENV_PLUGIN"};

static void add(const char *name, const char *value, const char *role, sb_arena *arena, sb_entries *environment) {
    if (value)
        sb_entries_add(arena, environment, (sb_entry){sb_arena_format(arena, "env.%s", name), value, role});
}

void sb_nccl_describe_variables(const char *role, sb_arena *arena, sb_entries *environment) {
    for (int i = 0; i < SB_COUNT(with_plain_values); i++)
        add(with_plain_values[i], getenv(with_plain_values[i]), role, arena, environment);
    for (int i = 0; i < SB_COUNT(with_paths); i++)
        add(with_paths[i], getenv(with_paths[i]) ? "set" : NULL, role, arena, environment);
}
