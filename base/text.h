// Building and examining text.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

// A growing string, or run of bytes, that owns its memory. A zeroed one is empty. After a failure, appending does
// nothing, and sb_text_status says so.
typedef struct {
    char *bytes;
    int64_t length, capacity;
    bool failed;
} sb_text;

void sb_text_append(sb_text *text, const void *bytes, size_t length);
void sb_text_format(sb_text *text, const char *format, ...) SB_PRINTF(2, 3);
// Appends text that came from a file with control characters, bidi overrides and broken UTF-8 replaced by '?', so that
// it cannot steer a terminal, pose as other text, or spoil a JSON or XML document.
void sb_text_append_printable(sb_text *text, const char *untrusted);
void sb_text_clear(sb_text *text);
const char *sb_text_string(const sb_text *text); // never NULL
sb_status sb_text_status(const sb_text *text) SB_MUST_USE;
void sb_text_release(sb_text *text);

static inline bool sb_equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static inline bool sb_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool sb_ends_with(const char *text, const char *suffix);
bool sb_has_initials(const char *words, const char *initials); // as "learning_rate" has "lr"

// Lists of words end with NULL.
int sb_word_index(const char *word, const char *const *words); // -1 if absent

// What to say after a word that is not in the list: "did you mean 'lr'? (valid: type, lr, momentum)".
typedef struct {
    char text[512];
} sb_hint;
sb_hint sb_suggest(const char *word, const char *const *words);
