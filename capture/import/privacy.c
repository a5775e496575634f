#include "capture/import/privacy.h"

#include <ctype.h>

#include "base/anonymous.h"
#include "base/files.h"
#include "capture/import/scan.h"

enum { MOST_USERS = 64, LONGEST_NAME = 64, SHORTEST_TOKEN = 20 };

#define SLASHES "/\\"
#define ENDS_OF_WORDS " \t\n'\",;:)]}"

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '-';
}

// A name may have spaces in it on Windows, if the path goes on.
static size_t name_length(const char *name) {
    size_t length = strcspn(name, SLASHES "\t\n'\",;:)]}");
    bool goes_on = name[length] == '/' || name[length] == '\\';
    return goes_on && name[length - (length > 0)] != ' ' ? length : strcspn(name, SLASHES ENDS_OF_WORDS);
}

void sb_find_users(sb_arena *arena, const char *text, sb_entries *users) {
    static const char *const parents[] = {"home", "homes", "Users", "users", "media", "Documents and Settings", NULL};
    for (const char *at = strpbrk(text, SLASHES); at && users->count < MOST_USERS; at = strpbrk(at + 1, SLASHES)) {
        for (const char *const *parent = parents; *parent; parent++) {
            if (!sb_starts_with(at + 1, *parent))
                continue;
            const char *slashes = at + 1 + strlen(*parent), *start = slashes + strspn(slashes, SLASHES);
            size_t length = start > slashes ? name_length(start) : 0;
            const char *name = length <= LONGEST_NAME ? sb_trimmed(arena, start, length) : "";
            if (*name && !sb_entries_find(users, name))
                sb_entries_add(arena, users, (sb_entry){name, ""});
        }
    }
}

static size_t user_length(const sb_entries *users, const char *at) {
    size_t longest = 0;
    for (int64_t i = 0; i < users->count; i++) {
        size_t length = strlen(users->items[i].key);
        if (length > longest && sb_starts_with(at, users->items[i].key) && !is_word_character(at[length]))
            longest = length;
    }
    return longest;
}

// Of the access tokens that say what they are.
static size_t token_length(const char *at) {
    static const char *const prefixes[] = {"hf_", "ghp_",  "gho_", "github_pat_", "glpat-",
                                           "sk-", "xoxb-", "AKIA", NULL};
    for (const char *const *prefix = prefixes; *prefix; prefix++) {
        size_t length = 0, longest_run = 0;
        for (size_t run = 0; sb_starts_with(at, *prefix) && is_word_character(at[length]); length++) {
            run = isalnum((unsigned char)at[length]) ? run + 1 : 0;
            longest_run = run > longest_run ? run : longest_run;
        }
        if (longest_run >= SHORTEST_TOKEN)
            return length;
    }
    return 0;
}

// Of "name:password@" at the start of a URL's host.
static size_t login_length(const char *at) {
    const char *sign = memrchr(at, '@', strcspn(at, "/ \t"));
    return sign ? (size_t)(sign - at) + 1 : 0;
}

const char *sb_make_anonymous(sb_arena *arena, const sb_entries *users, const char *text) {
    sb_text out = {0};
    bool in_url = false;
    for (const char *at = text; *at;) {
        size_t token = at == text || !is_word_character(at[-1]) ? token_length(at) : 0;
        in_url &= *at != ' ';
        if (sb_starts_with(at, "://")) {
            sb_text_append(&out, at, 3);
            at += 3 + login_length(at + 3);
            in_url = true;
        } else if (in_url && *at == '?') { // the query of a signed link is its key
            at += strcspn(at, " '\",]}");
        } else if (token) {
            sb_text_format(&out, "(withheld)");
            at += token;
        } else if (*at == '/' || *at == '\\') {
            at += *at == '/' ? 1 : strspn(at, "\\");
            size_t user = user_length(users, at);
            sb_text_format(&out, user ? "/USER" : "/");
            at += user;
        } else {
            sb_text_append(&out, at++, 1);
        }
    }
    const char *result = sb_anonymous_path(arena, sb_arena_copy(arena, sb_text_string(&out)));
    arena->failed |= out.failed;
    sb_text_release(&out);
    return result;
}
