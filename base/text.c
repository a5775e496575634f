#include "base/text.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/integers.h"
#include "base/memory.h"

static bool make_room(sb_text *text, size_t length) {
    text->failed = text->failed || !sb_reserve(&text->bytes, &text->capacity, text->length + (int64_t)length + 1, 1);
    return !text->failed;
}

void sb_text_append(sb_text *text, const void *bytes, size_t length) {
    if (length == 0 || !make_room(text, length))
        return;
    memcpy(text->bytes + text->length, bytes, length);
    text->length += (int64_t)length;
    text->bytes[text->length] = '\0';
}

void sb_text_format(sb_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0 || !make_room(text, (size_t)length))
        return;
    va_start(arguments, format);
    text->length += vsnprintf(text->bytes + text->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

// Characters that turn text around, break its line or hide in it, and those that XML forbids. The joiners U+200C and
// U+200D stay, since some scripts are spelt with them.
static bool is_deceptive(uint32_t code) {
    static const uint32_t ranges[][2] = {
        {0x061C, 0x061C}, {0x200B, 0x200B}, {0x200E, 0x200F}, {0x2028, 0x202E}, {0x2060, 0x206F},
        {0xD800, 0xDFFF}, {0xFEFF, 0xFEFF}, {0xFFF9, 0xFFFB}, {0xFFFE, 0xFFFF}, {0xE0000, 0xE007F},
    };
    for (int i = 0; i < SB_COUNT(ranges); i++)
        if (code >= ranges[i][0] && code <= ranges[i][1])
            return true;
    return false;
}

// The length of the UTF-8 sequence at `at`, or 0 if it is malformed, deceptive or a control character.
static int printable_length(const unsigned char *at) {
    static const uint32_t smallest[] = {0, 0x20, 0xA0, 0x800, 0x10000};
    if (at[0] < 0x80)
        return at[0] >= 0x20 && at[0] != 0x7F;
    int length = at[0] >= 0xF8 ? 0 : at[0] >= 0xF0 ? 4 : at[0] >= 0xE0 ? 3 : at[0] >= 0xC0 ? 2 : 0;
    uint32_t code = at[0] & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3FU);
    }
    return code >= smallest[length] && code <= 0x10FFFF && !is_deceptive(code) ? length : 0;
}

void sb_text_append_printable(sb_text *text, const char *untrusted) {
    while (*untrusted) {
        size_t run = 0;
        for (int length; (length = printable_length((const unsigned char *)untrusted + run)) > 0;)
            run += (size_t)length;
        sb_text_append(text, run ? untrusted : "?", run ? run : 1);
        untrusted += run ? run : 1;
    }
}

void sb_text_clear(sb_text *text) {
    text->length = 0;
    if (text->bytes)
        text->bytes[0] = '\0';
}

const char *sb_text_string(const sb_text *text) {
    return text->bytes ? text->bytes : "";
}

sb_status sb_text_status(const sb_text *text) {
    return text->failed ? SB_FAIL_MEMORY() : SB_OK;
}

void sb_text_release(sb_text *text) {
    sb_free(text->bytes);
    *text = (sb_text){0};
}

bool sb_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && sb_equal(text + length - tail, suffix);
}

int sb_word_index(const char *word, const char *const *words) {
    for (int i = 0; words[i]; i++)
        if (sb_equal(word, words[i]))
            return i;
    return -1;
}

enum { LONGEST_WORD = 63 };

// Edits, counting a swap of neighbours as one and ignoring case.
static int edit_distance(const char *a, const char *b) {
    int64_t a_length = sb_min((int64_t)strlen(a), LONGEST_WORD), b_length = sb_min((int64_t)strlen(b), LONGEST_WORD);
    int64_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int64_t i = 0; i <= a_length; i++) {
        for (int64_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
            cost[i][j] = sb_min(sb_min(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + !same);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = sb_min(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return (int)cost[a_length][b_length];
}

bool sb_has_initials(const char *words, const char *initials) {
    for (const char *word = words; *initials && *initials == *word; initials++) {
        word = strchr(word, '_');
        if (!word)
            return initials[1] == '\0' && strchr(words, '_');
        word++;
    }
    return false;
}

// Whether one word spells out the other: "learning_rate" for "lr", "out_channels" for "channels".
static bool spells_out(const char *longer, const char *shorter) {
    return (strlen(shorter) >= 3 && strstr(longer, shorter)) || sb_has_initials(longer, shorter);
}

static const char *nearest_word(const char *word, const char *const *words) {
    const char *nearest = "";
    int least = INT_MAX;
    for (; *words; words++) {
        int distance = 2 * edit_distance(word, *words);
        if (distance > 3 && (spells_out(word, *words) || spells_out(*words, word)))
            distance = 3; // worse than one slip of the finger, better than two
        if (distance < least) {
            least = distance;
            nearest = *words;
        }
    }
    return nearest;
}

sb_hint sb_suggest(const char *word, const char *const *words) {
    sb_hint hint;
    size_t room = sizeof hint.text;
    size_t used = (size_t)snprintf(hint.text, room, "did you mean '%s'? (valid: ", nearest_word(word, words));
    for (int i = 0; words[i] && used < room; i++)
        used += (size_t)snprintf(hint.text + used, room - used, "%s%s", words[i], words[i + 1] ? ", " : ")");
    return hint;
}
