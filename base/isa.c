#include "base/isa.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/integers.h"

const char *const sb_isa_names[] = {"scalar", "avx2", "avx512", "neon", NULL};

bool sb_isa_available(sb_isa isa) {
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == SB_ISA_AVX2)
        return avx2;
    if (isa == SB_ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
#elif defined(__aarch64__)
    if (isa == SB_ISA_NEON)
        return true;
#endif
    return isa == SB_ISA_SCALAR;
}

sb_isa sb_isa_best(void) {
    sb_isa isa = SB_ISA_COUNT - 1;
    while (!sb_isa_available(isa))
        isa--;
    return isa;
}

// cgroup v2 gives "QUOTA PERIOD", or "max PERIOD" for no limit.
static int64_t quota_cores(void) {
    sb_text limit = {0};
    int64_t cores = INT_MAX;
    if (sb_read_file("/sys/fs/cgroup/cpu.max", 256, &limit) == SB_OK) {
        char *rest;
        int64_t quota = strtoll(sb_text_string(&limit), &rest, 10), period = strtoll(rest, NULL, 10);
        if (quota > 0 && period > 0)
            cores = sb_divide_up(quota, period);
    }
    sb_text_release(&limit);
    return cores;
}

int sb_usable_cores(void) {
    cpu_set_t set;
    int cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
    return (int)sb_min(cores, quota_cores());
}

int sb_host_cores(void) {
    return (int)sb_min(sysconf(_SC_NPROCESSORS_ONLN), quota_cores());
}
