// Writes HTML and XML in which text from a file can only be text.
#pragma once

#include "base/text.h"

// Appends the format as it is, with each %s made printable and escaped. That is safe in an element and in an attribute
// with quotes. The only other conversions are %d and %lld.
void sb_markup(sb_text *out, const char *format, ...) SB_PRINTF(2, 3);
// Appends text of several lines, escaped likewise.
void sb_markup_lines(sb_text *out, const char *lines);
