#include "cli/report_files.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/drafts.h"
#include "base/files.h"

// With links followed, for a file that need not exist yet.
static const char *real_path(sb_arena *arena, const char *path) {
    char real[PATH_MAX];
    if (realpath(path, real))
        return sb_arena_copy(arena, real);
    const char *slash = strrchr(path, '/');
    return realpath(sb_parent_path(arena, path), real) ? sb_arena_format(arena, "%s/%s", real, slash ? slash + 1 : path)
                                                       : path;
}

static bool is_among(sb_arena *arena, const char *path, cli_values others) {
    for (int i = 0; i < others.count; i++)
        if (sb_is_same_file(path, others.items[i]) ||
            sb_equal(real_path(arena, path), real_path(arena, others.items[i])))
            return true;
    return false;
}

// Any SQLite file, since a damaged run file or one of a later format is still someone's record.
static bool is_database(const char *path) {
    static const char signature[] = "SQLite format 3";
    char start[sizeof signature];
    FILE *stream = fopen(path, "rbe");
    bool matches = stream && fread(start, sizeof start, 1, stream) == 1 && memcmp(start, signature, sizeof start) == 0;
    if (stream)
        fclose(stream);
    return matches;
}

static sb_status check_path(cli_arguments *arguments, const char *option, const char *path) {
    // --html is not among them: a name that both reports have goes to the one that CI reads.
    static const char *const file_options[] = {"--junit", "--noise", "--output", "--kernels-from", NULL};
    sb_arena *arena = &arguments->arena;
    struct stat status;
    if (sb_path_exists(path) && (stat(path, &status) != 0 || !S_ISREG(status.st_mode)))
        return SB_FAIL(SB_INVALID, "%s: %s is %s; name a file", option, path,
                       sb_is_folder(path) ? "a folder" : "a pipe, a device or a broken link");
    if (is_database(path))
        return SB_FAIL(SB_INVALID, "%s: %s is a run file or another database, which a report never replaces", option,
                       path);
    if (is_among(arena, path, arguments->operands) || is_among(arena, path, arguments->command))
        return SB_FAIL(SB_INVALID, "%s: %s is one of the command's inputs; name another file", option, path);
    for (const char *const *other = file_options; *other; other++) {
        if (!sb_equal(*other, option) && is_among(arena, path, cli_all_values(arguments, *other)))
            return SB_FAIL(SB_INVALID, "%s and %s both name %s", option, *other, path);
    }
    return sb_arena_status(arena);
}

static sb_status write_whole(cli_arguments *arguments, const char *option, const sb_text *content) {
    const char *path = cli_value(arguments, option, "");
    SB_TRY(check_path(arguments, option, path));
    struct stat status;
    bool is_link = lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
    sb_draft draft;
    SB_TRY(sb_draft_open(&draft, is_link ? real_path(&arguments->arena, path) : path));
    fwrite(sb_text_string(content), 1, (size_t)content->length, draft.stream);
    return sb_draft_publish(&draft);
}

sb_status cli_write_report(cli_arguments *arguments, const char *option, sb_status status, sb_text *content) {
    status = status == SB_OK ? write_whole(arguments, option, content) : status;
    sb_text_release(content);
    return status;
}
