// The detour for a run file that cannot be written in place, as on a network or FUSE mount: it is written under TMPDIR,
// and published as whole copies. Private to capture/.
#pragma once

#include "base/memory.h"

typedef struct {
    sb_arena arena;
    const char *folder, *local_path, *path;
    uint64_t *marks; // of each file that the run has had under its name; a mount may come back with an older one
    int64_t mark_count, mark_capacity;
    double next_copy;
    bool keeps_local; // when it is released
} sb_publisher;

// With `takes_over`, the local file begins as a copy of the one at `path`.
sb_status sb_publisher_start(sb_publisher *self, const char *path, bool takes_over) SB_MUST_USE;
// Whether so much time has passed that another copy does not hold the run up.
bool sb_publisher_is_due(const sb_publisher *self);
// Fails if the name is now that of another run's file, which no lock keeps out on some mounts. So does publishing.
sb_status sb_publisher_check_name(const sb_publisher *self) SB_MUST_USE;
// `claim` is a descriptor that holds the lock against other runs, or -1; it is replaced by one of the new file.
sb_status sb_publish(sb_publisher *self, int *claim) SB_MUST_USE;
void sb_publisher_release(sb_publisher *self);
