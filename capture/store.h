// Where a run file is written and when it becomes durable: claiming the name, transactions, and the detour through a
// local copy that network and FUSE mounts need. Private to capture/.
#pragma once

#include "capture/database.h"

typedef struct {
    sb_database database;
    sb_arena arena;
    const char *path;
    const char *scratch_folder, *local_path; // NULL unless the file is written elsewhere and copied
    int claim;                               // a descriptor that holds the lock against other runs, or -1
    double next_commit, next_copy;
} sb_store;

sb_status sb_store_check_unclaimed(const char *path) SB_MUST_USE;
// Opens an empty database with a transaction begun. On failure too, the store must be closed.
sb_status sb_store_open(sb_store *store, const char *path, bool replace, bool by_copy, int page_size) SB_MUST_USE;
// The same for the database that is there.
sb_status sb_store_reopen(sb_store *store, const char *path, bool by_copy) SB_MUST_USE;
// Commits if that is `due`, or a second has passed. Call it only where the file is consistent.
sb_status sb_store_checkpoint(sb_store *store, bool due) SB_MUST_USE;
// Fails unless the file under its own name now holds everything. That spoils nothing if `can_go_on` is then set.
sb_status sb_store_sync(sb_store *store, bool patient, bool *can_go_on) SB_MUST_USE;
sb_status sb_store_finish(sb_store *store) SB_MUST_USE;
// Drops whatever is not committed.
void sb_store_close(sb_store *store);
