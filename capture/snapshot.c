#include "capture/snapshot.h"

#include <sys/stat.h>

#include "base/mounts.h"
#include "capture/checksum.h"
#include "capture/journal.h"
#include "capture/reader.h"

enum { HEADER_BYTES = 100, JOURNAL_KIND_AT = 19, VERSION_AT = 60, APPLICATION_AT = 68, WAIT_MS = 10000 };

static uint32_t load_big_endian(const unsigned char *bytes) {
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

// Looks at the header before SQLite does, which gives better messages and leaves other programs' databases alone.
static sb_status check_header(const char *path, bool *takes_locks) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return SB_FAIL(SB_INVALID, "%s is not a run file: it is a %s", path,
                       S_ISDIR(status.st_mode) ? "folder" : "pipe or a device");
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return SB_FAIL_ERRNO("cannot open %s", path);
    unsigned char header[HEADER_BYTES] = {0};
    size_t length = fread(header, 1, sizeof header, stream);
    sb_status read = ferror(stream) ? SB_FAIL_ERRNO("cannot read %s", path) : SB_OK;
    *takes_locks = sb_takes_locks(fileno(stream));
    fclose(stream);
    SB_TRY(read);
    if (length == 0)
        return SB_FAIL(SB_INVALID, "%s is not a run file: it is empty", path);
    if (memcmp(header, "SQLite format 3", 16) != 0)
        return SB_FAIL(SB_INVALID, "%s is not a run file: it is not an SQLite database", path);
    if (length < sizeof header)
        return SB_FAIL(SB_INVALID, "%s is cut short; copy it again", path);
    if (load_big_endian(header + APPLICATION_AT) != SB_APPLICATION_ID)
        return SB_FAIL(SB_INVALID, "%s is not a run file: it is another program's SQLite database", path);
    uint32_t version = load_big_endian(header + VERSION_AT);
    if (version == 0)
        return SB_FAIL(SB_INVALID, "%s is damaged: it states no format", path);
    if (version > SB_FORMAT_VERSION)
        return SB_FAIL(SB_UNSUPPORTED, "%s has run file format %u, and this samebits reads format %d; upgrade samebits",
                       path, version, SB_FORMAT_VERSION);
    if (header[JOURNAL_KIND_AT] == 2) // reading that would make two more files beside it
        return SB_FAIL(SB_INVALID, "%s was switched to a write-ahead log; run 'PRAGMA journal_mode = DELETE' on it",
                       path);
    return SB_OK;
}

bool sb_run_is_blank(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           (status.st_size == 0 || sb_broke_off_first_commit(path));
}

static sb_status begin_reading(sb_database *database, const char *path, const char *name, int flags) {
    SB_TRY(sb_database_open(database, path, name, flags));
    database->reading = true;
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_busy_timeout(database->handle, WAIT_MS);
    SB_TRY(sb_database_script(database, "PRAGMA cell_size_check = ON; PRAGMA mmap_size = 0; PRAGMA query_only = ON;"
                                        "BEGIN"));
    return sb_check_tables(database);
}

// For a file that takes no lock, whose path is too long for SQLite, or whose run died in the middle of a commit:
// undoing that means writing.
static sb_status read_in_copy(sb_snapshot *snapshot, sb_arena *arena, const char *path) {
    sb_database_close(&snapshot->database);
    SB_TRY(sb_make_scratch_folder(arena, &snapshot->scratch_folder));
    const char *copy = sb_arena_format(arena, "%s/run.db", snapshot->scratch_folder);
    SB_TRY(sb_arena_status(arena));
    SB_TRY(sb_copy_with_journal(path, copy));
    return begin_reading(&snapshot->database, copy, path, SQLITE_OPEN_READWRITE);
}

static sb_status expect_ok(void *database, sqlite3_stmt *row) {
    const char *result = sb_column_text(row, 0);
    if (sb_equal(result, "ok"))
        return SB_OK;
    if (strstr(result, "error code=7")) // SQLITE_NOMEM, for a page that it could not look at
        return SB_FAIL_MEMORY();
    return SB_FAIL_DAMAGED((sb_database *)database, "%s", "its pages do not fit together; copy it again");
}

static sb_status copy_pages(sb_snapshot *snapshot, const char *copy) {
    sb_database target = {0};
    sb_status status = sb_database_open(&target, copy, copy, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
    if (status == SB_OK)
        status = sb_database_script(&target, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;");
    if (status == SB_OK) {
        sqlite3_backup *backup = sqlite3_backup_init(target.handle, "main", snapshot->database.handle, "main");
        bool is_whole = backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE;
        status = sqlite3_backup_finish(backup) == SQLITE_OK && is_whole ? SB_OK : sb_database_failure(&target);
    }
    sb_database_close(&target);
    return status;
}

// A run that is still going could commit nothing while its file is read, which for a replay may be hours. If there is
// no room for a copy, that is still better than not reading it.
static sb_status let_go_if_unfinished(sb_snapshot *snapshot, sb_arena *arena, const char *path) {
    int64_t is_unfinished = 0;
    if (sb_database_integer(&snapshot->database, "SELECT value = ? FROM run WHERE key = 'status'",
                            SB_VALUES(SB_TEXT(sb_run_state_names[SB_RUN_UNFINISHED])), &is_unfinished) != SB_OK ||
        !is_unfinished || sb_make_scratch_folder(arena, &snapshot->scratch_folder) != SB_OK)
        return SB_OK;
    const char *copy = sb_arena_format(arena, "%s/run.db", snapshot->scratch_folder);
    SB_TRY(sb_arena_status(arena));
    if (copy_pages(snapshot, copy) != SB_OK)
        return SB_OK;
    sb_database_close(&snapshot->database);
    SB_TRY(begin_reading(&snapshot->database, copy, path, SQLITE_OPEN_READWRITE));
    sb_remove_scratch_folder(snapshot->scratch_folder); // now, so that a kill leaves nothing
    snapshot->scratch_folder = NULL;
    return SB_OK;
}

static sb_status take_view(sb_snapshot *snapshot, sb_arena *arena, const char *path) {
    bool takes_locks;
    SB_TRY(check_header(path, &takes_locks));
    if (!takes_locks)
        return read_in_copy(snapshot, arena, path);
    sb_status status = begin_reading(&snapshot->database, path, path, SQLITE_OPEN_READONLY);
    int code = status == SB_OK ? SQLITE_OK : sqlite3_extended_errcode(snapshot->database.handle);
    if (code == SQLITE_READONLY_ROLLBACK || (code & 0xFF) == SQLITE_CANTOPEN)
        return read_in_copy(snapshot, arena, path);
    return status == SB_OK ? let_go_if_unfinished(snapshot, arena, path) : status;
}

static sb_status open_and_check(sb_snapshot *snapshot, sb_arena *arena, const char *path) {
    SB_TRY(take_view(snapshot, arena, path));
    // Not quick_check, which leaves the indexes out, as the checksum does.
    SB_TRY(sb_database_query(&snapshot->database, "PRAGMA integrity_check(1)", NULL, expect_ok, &snapshot->database));
    return sb_checksum_verify(&snapshot->database);
}

sb_status sb_snapshot_open(sb_snapshot *snapshot, sb_arena *arena, const char *path) {
    *snapshot = (sb_snapshot){0};
    sb_status status = open_and_check(snapshot, arena, path);
    sb_path_text journal = sb_journal_path(path);
    if (status == SB_INVALID && snapshot->database.handle && sb_path_exists(journal.text))
        return SB_FAIL(status, "%s. If %s was left by another file of that name, remove it", sb_last_error(),
                       journal.text);
    return status;
}

void sb_snapshot_close(sb_snapshot *snapshot) {
    sb_database_close(&snapshot->database);
    if (snapshot->scratch_folder)
        sb_remove_scratch_folder(snapshot->scratch_folder);
}
