#include "base/files.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/input.h"
#include "base/integers.h"

enum { CHUNK_BYTES = 65536 };

bool sb_path_exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

bool sb_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool sb_is_regular_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool sb_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

const char *sb_parent_path(sb_arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    return slash == path ? "/" : sb_arena_format(arena, "%.*s", (int)(slash - path), path);
}

const char *sb_resolve_path(sb_arena *arena, const char *folder, const char *path) {
    const char *home = getenv("HOME");
    if (home && (sb_equal(path, "~") || sb_starts_with(path, "~/")))
        return sb_arena_format(arena, "%s%s", home, path + 1);
    if (path[0] == '/' || !folder || sb_equal(folder, "."))
        return sb_arena_copy(arena, path);
    return sb_arena_format(arena, "%s/%s", folder, path);
}

// Whether `path` begins with `part` and goes on with a slash or not at all.
static bool starts_with_part(const char *path, const char *part) {
    size_t length = part ? strlen(part) : 0;
    return length > 1 && strncmp(path, part, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

const char *sb_anonymous_path(sb_arena *arena, const char *path) {
    const char *home = getenv("HOME");
    if (starts_with_part(path, home))
        path = sb_arena_format(arena, "~%s", path + strlen(home));
    const struct passwd *account = getpwuid(getuid());
    sb_text done = {0};
    const char *rest = path;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        ptrdiff_t kept = slash + 1 - rest;
        // Whoever's folder lies under these is named by it: /mnt/c/Users/NAME on WSL need not be the login name.
        bool names_someone =
            (kept >= 6 && sb_starts_with(slash - 5, "/home/")) || (kept >= 7 && sb_starts_with(slash - 6, "/Users/"));
        if (!names_someone && !starts_with_part(slash + 1, account ? account->pw_name : NULL))
            continue;
        sb_text_format(&done, "%.*sUSER", (int)kept, rest);
        rest = slash + 1 + strcspn(slash + 1, "/");
    }
    if (rest != path)
        path = sb_arena_format(arena, "%s%s", sb_text_string(&done), rest);
    arena->failed |= done.failed;
    sb_text_release(&done);
    return path;
}

const char *sb_personal_path(sb_arena *arena, const char *path) {
    const struct passwd *account = getpwuid(getuid());
    const char *done = "";
    for (const char *mark; account && (mark = strstr(path, "/USER")); path = mark + strlen("/USER"))
        done = sb_arena_format(arena, "%s%.*s/%s", done, (int)(mark - path), path,
                               starts_with_part(mark + 1, "USER") ? account->pw_name : "USER");
    return sb_arena_format(arena, "%s%s", done, path);
}

sb_path_text sb_follow_link(const char *path) {
    sb_path_text target;
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISLNK(status.st_mode) || !realpath(path, target.text))
        snprintf(target.text, sizeof target.text, "%s", path);
    return target;
}

sb_path_text sb_program_folder(void) {
    sb_path_text path = {""};
    char *slash = readlink("/proc/self/exe", path.text, sizeof path.text - 1) > 0 ? strrchr(path.text, '/') : NULL;
    if (slash)
        *slash = '\0';
    return path;
}

sb_status sb_read_file(const char *path, int64_t limit, sb_text *content) {
    sb_input input;
    sb_status status = sb_input_open(path, &input);
    if (status == SB_OK)
        status = sb_input_read_rest(&input, limit, content);
    sb_input_close(&input);
    return status;
}

sb_status sb_draft_open(sb_draft *draft, const char *path) {
    draft->path = path;
    draft->stream = NULL;
    int length = snprintf(draft->draft_path, sizeof draft->draft_path, "%s.%d.part", path, (int)getpid());
    if (length >= (int)sizeof draft->draft_path)
        return SB_FAIL(SB_INVALID, "the path is too long: %.200s...", path);
    draft->stream = fopen(draft->draft_path, "wbe");
    return draft->stream ? SB_OK : SB_FAIL_ERRNO("cannot write %s", path);
}

// So that the new name outlasts a power cut. Not every file system can.
static void sync_folder_of(const char *path) {
    sb_arena arena = {0};
    int folder = open(sb_parent_path(&arena, path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    sb_arena_release(&arena);
}

sb_status sb_draft_publish(sb_draft *draft) {
    bool written = fflush(draft->stream) == 0 && !ferror(draft->stream) && fsync(fileno(draft->stream)) == 0;
    written &= fclose(draft->stream) == 0;
    if (written && rename(draft->draft_path, draft->path) == 0) {
        sync_folder_of(draft->path);
        return SB_OK;
    }
    sb_status status = SB_FAIL_ERRNO("cannot write %s", draft->path);
    unlink(draft->draft_path);
    return status;
}

void sb_draft_discard(sb_draft *draft) {
    fclose(draft->stream);
    unlink(draft->draft_path);
}

size_t sb_drafted_length(const char *name) {
    if (!sb_ends_with(name, ".part"))
        return 0;
    size_t end = strlen(name) - strlen(".part"), start = end;
    while (start > 0 && isdigit((unsigned char)name[start - 1]))
        start--;
    return start > 0 && start < end && name[start - 1] == '.' ? start - 1 : 0;
}

void sb_remove_drafts(const char *path) {
    sb_arena arena = {0};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    DIR *folder = opendir(sb_parent_path(&arena, path));
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (*name && sb_starts_with(entry->d_name, name) && sb_drafted_length(entry->d_name) == strlen(name))
            unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder)
        closedir(folder);
    sb_arena_release(&arena);
}

sb_status sb_check_writable(const char *path) {
    sb_draft draft;
    SB_TRY(sb_draft_open(&draft, path));
    sb_draft_discard(&draft);
    return SB_OK;
}

sb_status sb_make_folders(sb_arena *arena, const char *folder) {
    if (sb_is_folder(folder))
        return SB_OK;
    const char *parent = sb_parent_path(arena, folder);
    SB_TRY(sb_arena_status(arena));
    if (!sb_equal(parent, folder))
        SB_TRY(sb_make_folders(arena, parent));
    return mkdir(folder, 0777) == 0 || sb_is_folder(folder) ? SB_OK
                                                            : SB_FAIL_ERRNO("cannot make the folder %s", folder);
}

sb_status sb_check_folder(sb_arena *arena, const char *folder) {
    if (strlen(folder) >= PATH_MAX)
        return SB_FAIL(SB_INVALID, "the path is too long: %.200s...", folder);
    while (!sb_path_exists(folder) && !sb_equal(folder, ".") && !arena->failed)
        folder = sb_parent_path(arena, folder);
    SB_TRY(sb_arena_status(arena));
    if (!sb_is_folder(folder))
        return SB_FAIL(SB_INVALID, "%s is not a folder", folder);
    return access(folder, W_OK | X_OK) == 0 ? SB_OK : SB_FAIL_ERRNO("cannot write in %s", folder);
}

sb_status sb_draft_copy(sb_draft *draft, const char *from, const char *to) {
    FILE *stream = fopen(from, "rbe");
    if (!stream)
        return SB_FAIL_ERRNO("cannot open %s", from);
    sb_status status = sb_draft_open(draft, to);
    char chunk[CHUNK_BYTES];
    for (size_t length; status == SB_OK && (length = fread(chunk, 1, sizeof chunk, stream)) > 0;)
        fwrite(chunk, 1, length, draft->stream);
    if (ferror(stream)) {
        status = SB_FAIL_ERRNO("cannot read %s", from);
        sb_draft_discard(draft);
    }
    fclose(stream);
    return status;
}

sb_status sb_copy_file(const char *from, const char *to) {
    sb_draft draft;
    SB_TRY(sb_draft_copy(&draft, from, to));
    return sb_draft_publish(&draft);
}

sb_status sb_make_scratch_folder(sb_arena *arena, const char **folder) {
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/samebits-XXXXXX", parent);
    if (!mkdtemp(path))
        return SB_FAIL_ERRNO("cannot make a folder in %s", parent);
    const char *copy = sb_arena_copy(arena, path);
    if (arena->failed) {
        rmdir(path);
        return SB_FAIL_MEMORY();
    }
    *folder = copy;
    return SB_OK;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void sb_remove_scratch_folder(const char *folder) {
    enum { OPEN_FOLDERS = 16 };
    nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT); // never through a link or into a mount
}

bool sb_is_remote_folder(const char *folder) {
    static const uint32_t remote_types[] = {
        0x6969,     // NFS
        0x517B,     // SMB
        0xFF534D42, // CIFS
        0xFE534D42, // SMB2
        0x01021997, // 9P
        0x65735546, // FUSE
    };
    struct statfs system;
    if (statfs(folder, &system) != 0)
        return false;
    for (int i = 0; i < SB_COUNT(remote_types); i++)
        if ((uint32_t)system.f_type == remote_types[i])
            return true;
    return false;
}

bool sb_takes_locks(int descriptor) {
    struct flock first_byte = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_len = 1};
    if (fcntl(descriptor, F_SETLK, &first_byte) != 0)
        return errno == EAGAIN; // someone holds one
    first_byte.l_type = F_UNLCK;
    return fcntl(descriptor, F_SETLK, &first_byte) == 0;
}

bool sb_wait_for_folder(const char *folder) {
    enum { LOOKS = 240, PAUSE_MICROSECONDS = 250000 };
    for (int look = 0; look < LOOKS && !sb_is_folder(folder); look++)
        usleep(PAUSE_MICROSECONDS);
    return sb_is_folder(folder);
}
