// Opens a run file that may come from a stranger, or from a run that was killed or is still going, and holds one
// consistent view of it. The file itself is never changed. Private to capture/.
#pragma once

#include "capture/format.h"

typedef struct sb_snapshot {
    sb_database database;
    const char *scratch_folder; // holds a private copy, if one was needed
} sb_snapshot;

// On failure too, the snapshot must be closed. `path` and the arena must outlive it.
sb_status sb_snapshot_open(sb_snapshot *snapshot, sb_arena *arena, const char *path) SB_MUST_USE;
void sb_snapshot_close(sb_snapshot *snapshot);
