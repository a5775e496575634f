#include "base/anonymous.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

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
