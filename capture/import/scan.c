#include "capture/import/scan.h"

#include <fnmatch.h>

#include "base/text.h"
#include "capture/record.h"

static bool matches(const char *text, const char *patterns, int flags) {
    while (*patterns) {
        char pattern[64] = "";
        size_t length = strcspn(patterns, " ");
        memcpy(pattern, patterns, length < sizeof pattern ? length : 0);
        if (fnmatch(pattern, text, flags) == 0)
            return true;
        patterns += length + (patterns[length] == ' ');
    }
    return false;
}

bool sb_matches(const char *text, const char *patterns) {
    return matches(text, patterns, 0);
}

bool sb_matches_any_case(const char *text, const char *patterns) {
    return matches(text, patterns, FNM_CASEFOLD);
}

const char *sb_after_prefix(const char *text, const char *prefix) {
    if (!text || !sb_starts_with(text, prefix))
        return NULL;
    text += strlen(prefix);
    return text + strspn(text, " \t");
}

const char *sb_after_mark(const char *text, const char *mark) {
    return text ? sb_after_prefix(strstr(text, mark), mark) : NULL;
}

const char *sb_trimmed(sb_arena *arena, const char *text, size_t length) {
    for (; length > 0 && (*text == ' ' || *text == '\t'); length--)
        text++;
    while (length > 0 && (text[length - 1] == ' ' || text[length - 1] == '\t'))
        length--;
    char *copy = sb_arena_allocate(arena, (int64_t)length + 1, 1);
    return copy ? memcpy(copy, text, length) : "";
}

const char *sb_up_to(sb_arena *arena, const char *text, const char *mark) {
    const char *end = strstr(text, mark);
    return sb_trimmed(arena, text, end ? (size_t)(end - text) : strlen(text));
}

const char *sb_next_piece(sb_arena *arena, const char **text, const char *separators) {
    const char *start = *text;
    size_t length = strcspn(start, separators);
    *text = start[length] ? start + length + 1 : NULL;
    return sb_trimmed(arena, start, length);
}

const char *sb_scan_count(const char *text, int64_t *count) {
    if (!text || *text < '0' || *text > '9')
        return NULL;
    int64_t number = 0;
    for (; *text >= '0' && *text <= '9'; text++) {
        number = 10 * number + (*text - '0');
        if (number >= SB_MOST_LOGGED_STEPS)
            return NULL;
    }
    *count = number;
    return text;
}
