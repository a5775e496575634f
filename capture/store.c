#include "capture/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"

static const double commit_seconds = 1.0, least_copy_seconds = 3.0;
enum {
    COPY_PAUSES = 20,        // waits of its own length after each copy, so that copying takes 5% of the time at most
    BRIEF_WAIT_MS = 20,      // for a reader, while training could go on
    SYNC_WAIT_MS = 2000,     // when a checkpoint depends on it
    PATIENT_WAIT_MS = 60000, // at the end
};

static sb_status lock(int descriptor, int kind, const char *path) {
    if (flock(descriptor, kind | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return SB_FAIL(SB_INVALID, "another run is writing %s", path);
    return SB_OK;
}

sb_status sb_store_check_unclaimed(const char *path) {
    int descriptor = sb_is_regular_file(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return SB_OK;
    sb_status status = lock(descriptor, LOCK_SH, path);
    close(descriptor);
    return status;
}

// Takes the name, locked.
static sb_status claim(sb_store *store, const char *path, int flags) {
    *store = (sb_store){.claim = -1};
    store->path = sb_arena_copy(&store->arena, path);
    SB_TRY(sb_arena_status(&store->arena));
    if (sb_is_folder(path))
        return SB_FAIL(SB_INVALID, "%s is a folder; give the run file's own name", path);
    store->claim = open(path, O_RDWR | O_CLOEXEC | flags, 0666);
    if (store->claim < 0 && errno == EEXIST)
        return SB_FAIL(SB_INVALID, "%s exists; choose another name with -o, or replace it with --force", path);
    struct stat status;
    if (store->claim < 0 || fstat(store->claim, &status) != 0)
        return SB_FAIL_ERRNO("cannot %s %s", flags & O_CREAT ? "create" : "write", path);
    if (!S_ISREG(status.st_mode))
        return SB_FAIL(SB_INVALID, "%s is not a regular file", path);
    return lock(store->claim, LOCK_EX, path);
}

static const char *journal_of(sb_store *store) {
    return sb_arena_format(&store->arena, "%s-journal", store->path);
}

static sb_status choose_place(sb_store *store, bool by_copy) {
    if (by_copy || sb_is_remote_folder(sb_parent_path(&store->arena, store->path))) {
        SB_TRY(sb_make_scratch_folder(&store->arena, &store->scratch_folder));
        store->local_path = sb_arena_format(&store->arena, "%s/run.db", store->scratch_folder);
    }
    return sb_arena_status(&store->arena);
}

// A page size counts only for an empty database.
static sb_status begin(sb_store *store, int page_size) {
    // A rollback journal, not WAL: once a commit returns, the file alone is whole, and can be copied.
    const char *setup = sb_arena_format(
        &store->arena, "PRAGMA page_size = %d; PRAGMA journal_mode = DELETE; PRAGMA synchronous = FULL; BEGIN;",
        page_size);
    SB_TRY(sb_arena_status(&store->arena));
    SB_TRY(sb_database_open(&store->database, store->local_path ? store->local_path : store->path, store->path,
                            SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE));
    sqlite3_busy_timeout(store->database.handle, BRIEF_WAIT_MS);
    // A file that is resumed may be a stranger's, whose programs must not run.
    sqlite3_db_config(store->database.handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(store->database.handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    // Pages stay in memory until the commit, so the file changes only for the moment that takes.
    SB_TRY(sb_database_script(&store->database, "PRAGMA cache_spill = OFF"));
    return sb_database_script(&store->database, setup);
}

sb_status sb_store_open(sb_store *store, const char *path, bool replace, bool by_copy, int page_size) {
    SB_TRY(claim(store, path, O_CREAT | (replace ? 0 : O_EXCL)));
    if (ftruncate(store->claim, 0) != 0)
        return SB_FAIL_ERRNO("cannot replace %s", path);
    unlink(journal_of(store)); // one left by a killed run, which SQLite would play into the new file
    SB_TRY(choose_place(store, by_copy));
    return begin(store, page_size);
}

// In place, for a journal beside a newly published copy would ruin it.
static sb_status undo_broken_commit(sb_store *store) {
    SB_TRY(sb_database_open(&store->database, store->path, store->path, SQLITE_OPEN_READWRITE));
    SB_TRY(sb_database_script(&store->database, "SELECT count(*) FROM sqlite_master"));
    sb_database_close(&store->database);
    unlink(journal_of(store));
    return SB_OK;
}

sb_status sb_store_reopen(sb_store *store, const char *path, bool by_copy) {
    SB_TRY(claim(store, path, 0));
    SB_TRY(choose_place(store, by_copy));
    if (store->local_path && sb_path_exists(journal_of(store)))
        SB_TRY(undo_broken_commit(store));
    if (store->local_path)
        SB_TRY(sb_copy_file(path, store->local_path));
    return begin(store, 0);
}

// The rename gives the name to a new file, and the lock has to follow it.
static sb_status publish(sb_store *store) {
    SB_TRY(sb_copy_file(store->local_path, store->path));
    close(store->claim);
    store->claim = open(store->path, O_RDWR | O_CLOEXEC);
    if (store->claim >= 0)
        flock(store->claim, LOCK_EX | LOCK_NB);
    return SB_OK;
}

sb_status sb_store_checkpoint(sb_store *store, bool due) {
    double now = sb_now();
    if (!due && now < store->next_commit)
        return SB_OK;
    store->next_commit = now + commit_seconds;
    int code = sqlite3_exec(store->database.handle, "COMMIT", NULL, NULL, NULL);
    if (code == SQLITE_BUSY) // someone is reading; the transaction stays open until next time
        return SB_OK;
    if (code != SQLITE_OK)
        return sb_database_failure(&store->database);

    // A mount that is away for a while is no reason to stop: the next copy holds everything.
    if (store->local_path && now >= store->next_copy && publish(store) == SB_OK) {
        double pause = COPY_PAUSES * (sb_now() - now);
        store->next_copy = now + (pause > least_copy_seconds ? pause : least_copy_seconds);
    }
    return sb_database_script(&store->database, "BEGIN");
}

sb_status sb_store_sync(sb_store *store, bool patient, bool *can_go_on) {
    sqlite3_busy_timeout(store->database.handle, patient ? PATIENT_WAIT_MS : SYNC_WAIT_MS);
    int code = sqlite3_exec(store->database.handle, "COMMIT", NULL, NULL, NULL);
    *can_go_on = code == SQLITE_BUSY;
    sb_status status = code == SQLITE_OK     ? SB_OK
                       : code == SQLITE_BUSY ? SB_FAIL(SB_SYSTEM, "a reader is holding %s", store->path)
                                             : sb_database_failure(&store->database);
    sqlite3_busy_timeout(store->database.handle, BRIEF_WAIT_MS);
    SB_TRY(status);
    SB_TRY(sb_database_script(&store->database, "BEGIN"));
    *can_go_on = true;
    return store->local_path ? publish(store) : SB_OK;
}

sb_status sb_store_finish(sb_store *store) {
    sqlite3_busy_timeout(store->database.handle, PATIENT_WAIT_MS);
    SB_TRY(sb_database_script(&store->database, "COMMIT"));
    if (!store->local_path || publish(store) == SB_OK)
        return SB_OK;
    store->scratch_folder = NULL;
    return SB_FAIL(SB_SYSTEM, "%s; the run is kept in %s", sb_last_error(), store->local_path);
}

void sb_store_close(sb_store *store) {
    sb_database_close(&store->database);
    if (store->claim >= 0) // only now: closing any descriptor of a file drops SQLite's locks on it
        close(store->claim);
    if (store->scratch_folder)
        sb_remove_scratch_folder(store->scratch_folder);
    sb_arena_release(&store->arena);
}
