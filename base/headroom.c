#include "base/headroom.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/integers.h"
#include "base/text.h"

typedef struct {
    const char *controller; // as /proc/self/cgroup has it
    const char *mount, *limit, *usage;
    const char *cache[2]; // in memory.stat: usage that the kernel gives up when asked
} hierarchy;

static const hierarchy hierarchies[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
};

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path ? fopen(path, "re") : NULL;
}

// The number after `key` at the start of a line, or -1.
static int64_t read_number(const char *folder, const char *name, const char *key) {
    FILE *file = open_in(folder, name);
    if (!file)
        return -1;
    int64_t number = -1;
    for (char line[256], *end; number < 0 && fgets(line, sizeof line, file);)
        if (sb_starts_with(line, key)) {
            int64_t value = strtoll(line + strlen(key), &end, 10);
            number = end > line + strlen(key) ? value : -1;
        }
    fclose(file);
    return number;
}

static int64_t left_in_group(const hierarchy *kind, const char *folder) {
    int64_t limit = read_number(folder, kind->limit, "");
    if (limit < 0)
        return INT64_MAX;
    int64_t used = read_number(folder, kind->usage, "");
    for (int i = 0; i < SB_COUNT(kind->cache); i++)
        used -= sb_max(read_number(folder, "memory.stat", kind->cache[i]), 0);
    return sb_max(limit - sb_max(used, 0), 0);
}

// A container may see only the top of its group's path, so folders that are missing are passed over.
static int64_t left_along(const char *root, const hierarchy *kind, const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%.*s/", root, kind->mount, (int)strcspn(group, "\n"), group);
    size_t top = strlen(root) + strlen(kind->mount);
    int64_t left = INT64_MAX;
    for (char *slash; (slash = strrchr(folder, '/')) && (size_t)(slash - folder) >= top;) {
        *slash = '\0';
        left = sb_min(left, left_in_group(kind, folder));
    }
    return left;
}

int64_t sb_memory_headroom(const char *root) {
    int64_t kibibytes = read_number(root, "proc/meminfo", "MemAvailable:");
    int64_t left = kibibytes < 0 ? INT64_MAX : kibibytes * 1024;
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups)
        return left;
    for (char line[PATH_MAX / 2]; fgets(line, sizeof line, groups);) {
        const char *fields = line + strcspn(line, ":");
        for (const hierarchy *kind = hierarchies; kind < hierarchies + SB_COUNT(hierarchies); kind++)
            if (sb_starts_with(fields, kind->controller))
                left = sb_min(left, left_along(root, kind, fields + strlen(kind->controller)));
    }
    fclose(groups);
    return left;
}
