#include "capture/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mounts.h"
#include "capture/checksum.h"
#include "capture/format.h"
#include "capture/journal.h"

static const double commit_seconds = 1.0;
enum {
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
    *store = (sb_store){.claim = -1, .folder = -1};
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
    SB_TRY(lock(store->claim, LOCK_EX, path));
    struct stat named; // A run that publishes copies lets go of each as the next takes its name.
    bool is_superseded = stat(path, &named) == 0 && named.st_ino != status.st_ino;
    return is_superseded ? SB_FAIL(SB_INVALID, "another run is writing %s", path) : SB_OK;
}

static bool goes_by_copy(const sb_store *store) {
    return store->publisher.path;
}

// SQLite opens its journal by name for each commit. Through a descriptor of the folder, that outlasts a move of it.
static sb_status open_in_place(sb_store *store) {
    sb_path_text real;
    if (!realpath(store->path, real.text))
        return SB_FAIL_ERRNO("cannot write %s", store->path);
    store->folder = open(sb_parent_path(&store->arena, real.text), O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *held = sb_arena_format(&store->arena, "/proc/self/fd/%d/.%s", store->folder, strrchr(real.text, '/'));
    SB_TRY(sb_arena_status(&store->arena));
    return sb_database_open_literally(&store->database, sb_path_exists(held) ? held : real.text, store->path);
}

static sb_status open_database(sb_store *store, bool by_copy, bool is_new) {
    const char *folder = sb_parent_path(&store->arena, sb_follow_link(store->path).text);
    SB_TRY(sb_arena_status(&store->arena));
    if (by_copy || sb_is_remote_folder(folder) || !sb_takes_locks(store->claim)) {
        SB_TRY(sb_publisher_start(&store->publisher, store->path, !is_new));
        SB_TRY(sb_database_open(&store->database, store->publisher.local_path, store->path,
                                SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE));
    } else {
        SB_TRY(open_in_place(store));
    }
    sqlite3_busy_timeout(store->database.handle, BRIEF_WAIT_MS);
    return SB_OK;
}

// A page size counts only for an empty database.
static sb_status begin(sb_store *store, int page_size) {
    // A rollback journal, not WAL: once a commit returns, the file alone is whole, and can be copied. Pages stay in
    // memory until the commit, so the file changes only for the moment that takes.
    const char *setup = sb_arena_format(&store->arena,
                                        "PRAGMA page_size = %d; PRAGMA journal_mode = DELETE; PRAGMA synchronous = "
                                        "FULL; PRAGMA temp_store = MEMORY; PRAGMA cache_spill = OFF;",
                                        page_size);
    SB_TRY(sb_arena_status(&store->arena));
    SB_TRY(sb_database_script(&store->database, setup));
    return sb_database_script(&store->database, "BEGIN");
}

sb_status sb_store_create(sb_store *store, const char *path, bool replace, bool by_copy, int page_size) {
    SB_TRY(claim(store, path, O_CREAT | (replace ? 0 : O_EXCL)));
    store->is_blank = !replace;
    if (replace && ftruncate(store->claim, 0) != 0)
        return SB_FAIL_ERRNO("cannot replace %s", path);
    unlink(sb_journal_path(path).text); // one left by a killed run, which SQLite would play into the new file
    SB_TRY(open_database(store, by_copy, true));
    SB_TRY(begin(store, page_size));
    SB_TRY(sb_create_tables(&store->database));
    return sb_checksum_follow(&store->database, &store->checksum);
}

static sb_status publish(sb_store *store) {
    return sb_publish(&store->publisher, &store->claim);
}

sb_status sb_store_reopen(sb_store *store, const char *path, bool by_copy) {
    SB_TRY(claim(store, path, 0));
    SB_TRY(open_database(store, by_copy, false));
    SB_TRY(begin(store, 0));
    SB_TRY(sb_check_tables(&store->database));
    // The journal would ruin a later copy, but not that in which it has just been played.
    sb_path_text journal = sb_journal_path(path);
    if (goes_by_copy(store) && sb_path_exists(journal.text)) {
        SB_TRY(publish(store));
        if (unlink(journal.text) != 0)
            return SB_FAIL_ERRNO("cannot remove %s", journal.text);
    }
    return sb_checksum_follow(&store->database, &store->checksum);
}

// If a reader is in the way for that long, the transaction stays open.
static sb_status try_commit(sb_store *store, int wait_ms, bool *is_held) {
    *is_held = false;
    SB_TRY(sb_checksum_store(&store->database, store->checksum));
    sqlite3_busy_timeout(store->database.handle, wait_ms);
    int code = sqlite3_exec(store->database.handle, "COMMIT", NULL, NULL, NULL);
    *is_held = code == SQLITE_BUSY;
    sb_status status = code == SQLITE_OK ? SB_OK
                       : *is_held        ? SB_FAIL(SB_SYSTEM, "a reader is holding %s", store->path)
                                         : sb_database_failure(&store->database);
    sqlite3_busy_timeout(store->database.handle, BRIEF_WAIT_MS);
    store->is_blank &= status != SB_OK;
    return status;
}

sb_status sb_store_commit(sb_store *store, bool due) {
    double now = sb_now();
    if (!due && now < store->next_commit)
        return SB_OK;
    store->next_commit = now + commit_seconds;
    bool is_held;
    sb_status status = try_commit(store, BRIEF_WAIT_MS, &is_held);
    if (status != SB_OK)
        return is_held ? SB_OK : status;
    // A mount that is away for a while is no reason to stop: the next copy holds everything.
    if (goes_by_copy(store) && sb_publisher_is_due(&store->publisher))
        publish(store);
    return sb_database_script(&store->database, "BEGIN");
}

sb_status sb_store_sync(sb_store *store, bool patient, bool *can_go_on) {
    SB_TRY(try_commit(store, patient ? PATIENT_WAIT_MS : SYNC_WAIT_MS, can_go_on));
    SB_TRY(sb_database_script(&store->database, "BEGIN"));
    *can_go_on = true;
    return goes_by_copy(store) ? publish(store) : SB_OK;
}

sb_status sb_store_finish(sb_store *store) {
    SB_TRY(try_commit(store, PATIENT_WAIT_MS, &(bool){0}));
    struct stat file;
    if (!goes_by_copy(store))
        return fstat(store->claim, &file) == 0 && file.st_nlink == 0 ? sb_database_gone(&store->database) : SB_OK;
    const char *folder = sb_parent_path(&store->arena, store->publisher.path);
    if (!store->arena.failed)
        sb_wait_for_folder(folder);
    sb_status status = publish(store);
    store->publisher.keeps_local = status != SB_OK;
    return status == SB_OK ? SB_OK
                           : SB_FAIL(status, "%s; the run is kept in %s", sb_last_error(), store->publisher.local_path);
}

void sb_store_close(sb_store *store) {
    sb_database_close(&store->database);
    if (store->is_blank) { // so that the same command can be given again
        unlink(store->path);
        unlink(sb_journal_path(store->path).text);
    }
    if (store->claim >= 0) // only now: closing any descriptor of a file drops SQLite's locks on it
        close(store->claim);
    if (store->folder >= 0)
        close(store->folder);
    sb_publisher_release(&store->publisher);
    sb_arena_release(&store->arena);
}
