// Where a run file is written and when it becomes durable: claiming the name, and transactions. Private to capture/.
#pragma once

#include "capture/database.h"
#include "capture/publisher.h"

typedef struct {
    sb_database database;
    sb_arena arena;
    const char *path;
    sb_publisher publisher; // zeroed unless the file is written elsewhere and copied
    int claim;              // a descriptor that holds the lock against other runs, or -1
    int folder;             // that of the folder in which the file is written in place, or -1
    bool is_blank;          // the file under its name is ours, and has no commit yet
    uint64_t checksum;
    double next_commit;
} sb_store;

sb_status sb_store_check_unclaimed(const char *path) SB_MUST_USE;
// Makes a database with empty tables, and a transaction begun. On failure too, the store must be closed.
sb_status sb_store_create(sb_store *store, const char *path, bool replace, bool by_copy, int page_size) SB_MUST_USE;
// The same for the database that is there.
sb_status sb_store_reopen(sb_store *store, const char *path, bool by_copy) SB_MUST_USE;
// Commits if that is `due`, or a second has passed. Call it only where the file is consistent.
sb_status sb_store_commit(sb_store *store, bool due) SB_MUST_USE;
// Fails unless the file under its own name now holds everything. That spoils nothing if `can_go_on` is then set.
sb_status sb_store_sync(sb_store *store, bool patient, bool *can_go_on) SB_MUST_USE;
// If the last copy cannot be published, the local file is kept.
sb_status sb_store_finish(sb_store *store) SB_MUST_USE;
// Drops whatever is not committed.
void sb_store_close(sb_store *store);
