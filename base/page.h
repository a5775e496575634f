// Lays out text for a terminal, with whatever came from a file made harmless.
#pragma once

#include "base/entries.h"
#include "base/text.h"

typedef struct {
    sb_text *out;
    sb_arena arena; // for the pieces
    // Without `out`, the lines and paragraphs are kept here for another layout: the label is the key, and "" for a
    // line.
    sb_entries outline;
} sb_page;

#define SB_PIECE(page, ...) sb_arena_format(&(page)->arena, __VA_ARGS__)

void sb_page_line(sb_page *page, const char *text);
// The label, then the text, wrapped under its own start.
void sb_page_paragraph(sb_page *page, const char *label, const char *text);
// `list`, a separator unless that is empty, and `item`.
const char *sb_page_join(sb_page *page, const char *list, const char *separator, const char *item);
sb_status sb_page_finish(sb_page *page) SB_MUST_USE;
