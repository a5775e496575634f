#include "base/files.h"

#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/input.h"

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
