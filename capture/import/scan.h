// Picking lines of text apart. Private to capture/import/.
#pragma once

#include "base/memory.h"

// Against shell patterns, separated by spaces.
bool sb_matches(const char *text, const char *patterns);
bool sb_matches_any_case(const char *text, const char *patterns);

// What follows the prefix, or the first such mark, without leading spaces; NULL if that is not there.
const char *sb_after_prefix(const char *text, const char *prefix);
const char *sb_after_mark(const char *text, const char *mark);

// Copies, without spaces at either end.
const char *sb_trimmed(sb_arena *arena, const char *text, size_t length);
const char *sb_up_to(sb_arena *arena, const char *text, const char *mark); // all, if the mark is not there
// The text before the first of the separators. Moves *text past it, or to NULL after the last piece.
const char *sb_next_piece(sb_arena *arena, const char **text, const char *separators);

// The digits at the start of the text, as a number that is fit to count steps. Returns what follows, or NULL.
const char *sb_scan_count(const char *text, int64_t *count);
