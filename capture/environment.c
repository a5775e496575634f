#include "capture/environment.h"

#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <jansson.h>
#include <openssl/crypto.h>
#include <sqlite3.h>
#include <yaml.h>
#include <zlib.h>

#include "base/anonymous.h"
#include "base/files.h"
#include "base/integers.h"
#include "base/isa.h"
#include "capture/record.h"

#if defined(__clang__)
#define COMPILER "Clang " __clang_version__
#else
#define COMPILER "GCC " __VERSION__
#endif

const char *sb_version(void) {
    return SB_VERSION;
}

// The value on the first line that starts with `key`, after a colon or an equals sign, without quotes; or "".
static const char *find_value(sb_arena *arena, const char *path, const char *key) {
    FILE *stream = fopen(path, "re");
    if (!stream)
        return "";
    const char *value = "";
    char line[512];
    while (!*value && fgets(line, sizeof line, stream)) {
        if (!sb_starts_with(line, key))
            continue;
        const char *start = line + strlen(key);
        start += strspn(start, " \t:=\"");
        value = sb_arena_format(arena, "%.*s", (int)strcspn(start, "\"\n"), start);
    }
    fclose(stream);
    return value;
}

static const char *cpu_name(sb_arena *arena) {
    const char *name = find_value(arena, "/proc/cpuinfo", "model name");
    if (*name)
        return name;
    // Arm gives numbers instead.
    const char *maker = find_value(arena, "/proc/cpuinfo", "CPU implementer");
    const char *part = find_value(arena, "/proc/cpuinfo", "CPU part");
    return *maker ? sb_arena_format(arena, "implementer %s, part %s", maker, part) : "unknown";
}

static const char *available_isas(sb_arena *arena) {
    const char *names = sb_isa_names[SB_ISA_SCALAR];
    for (sb_isa isa = SB_ISA_SCALAR + 1; isa < SB_ISA_COUNT; isa++)
        if (sb_isa_available(isa))
            names = sb_arena_format(arena, "%s %s", names, sb_isa_names[isa]);
    return names;
}

static const char *libc_version(sb_arena *arena) {
    char version[64] = "unknown";
#ifdef _CS_GNU_LIBC_VERSION
    confstr(_CS_GNU_LIBC_VERSION, version, sizeof version);
#endif
    return sb_arena_copy(arena, version);
}

void sb_describe_machine(sb_arena *arena, sb_entries *environment) {
    struct utsname system = {0};
    uname(&system);
    const char *facts[][2] = {
        {"cpu", cpu_name(arena)},
        {"cpu.architecture", system.machine},
        {"cpu.cores", sb_arena_format(arena, "%d", sb_usable_cores())},
        {"cpu.instruction_sets", available_isas(arena)},
        {"os", find_value(arena, "/etc/os-release", "PRETTY_NAME")},
        {"os.kernel", sb_arena_format(arena, "%s %s", system.sysname, system.release)},
        {"samebits", sb_version()},
        {"compiler", COMPILER},
        {"compiler.flags", sb_anonymous_path(arena, SB_COMPILER_FLAGS)},
        {"library.libc", libc_version(arena)},
        {"library.sqlite", sqlite3_libversion()},
        {"library.openssl", OpenSSL_version(OPENSSL_VERSION)},
        {"library.libyaml", yaml_get_version_string()},
        {"library.jansson", jansson_version_str()},
        {"library.zlib", zlibVersion()},
    };
    for (int i = 0; i < SB_COUNT(facts); i++)
        sb_entries_add(arena, environment, (sb_entry){facts[i][0], facts[i][1], SB_ROLE_MACHINE, NULL});

    // What a library made of these is recorded by the backend that loads it.
    static const char *const variables[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENBLAS_CORETYPE",
                                            "OPENBLAS_L2_SIZE"};
    for (int i = 0; i < SB_COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value)
            sb_entries_add(arena, environment,
                           (sb_entry){sb_arena_format(arena, "env.%s", variables[i]), value, SB_ROLE_MACHINE, NULL});
    }
}

static const char *summarize_process(sb_arena *arena, const sb_entries *environment) {
    const char *gpu = sb_entries_value(environment, "gpu"), *threads = sb_entries_value(environment, "threads");
    if (*gpu)
        return sb_arena_format(arena, "%s, %s", gpu, sb_entries_value(environment, "device"));
    return sb_arena_format(arena, "%s, %s, %s thread%s", sb_entries_value(environment, "cpu"),
                           sb_entries_value(environment, "isa"), threads, sb_equal(threads, "1") ? "" : "s");
}

const char *sb_summarize_machine(sb_arena *arena, const sb_entries *environment) {
    const char *ranks = sb_entries_value(environment, SB_RANKS_KEY), *first = summarize_process(arena, environment);
    return *ranks ? sb_arena_format(arena, "%s ranks, the first on %s", ranks, first) : first;
}
