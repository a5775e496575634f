// Reading a file that may be huge, endless or no file at all. docs/limits.md has each reader's limit.
#pragma once

#include <stdio.h>

#include "base/text.h"

// Only reading shows how much a pipe or a device holds, so no more than this is taken from one.
enum { SB_MOST_PIPED_BYTES = 32 << 20 };

// A zeroed one is closed.
typedef struct {
    FILE *stream;
    const char *path;
    int64_t size; // -1 for a pipe or a device
} sb_input;

// A named pipe that no program writes to is refused, and not waited for. On failure too, the input must be closed.
sb_status sb_input_open(const char *path, sb_input *input) SB_MUST_USE;
// Reads on until `content` has that many bytes or the file ends, so that a reader can judge the start of it first.
sb_status sb_input_read_start(sb_input *input, int64_t bytes, sb_text *content) SB_MUST_USE;
// Reads on to the end. More than `limit` bytes is an error, for which a regular file is not read.
sb_status sb_input_read_rest(sb_input *input, int64_t limit, sb_text *content) SB_MUST_USE;
sb_status sb_input_check_size(const sb_input *input, int64_t limit) SB_MUST_USE;
void sb_input_close(sb_input *input);

// Whether the bytes begin with the byte order mark of UTF-16, as Windows PowerShell writes it.
bool sb_is_utf16(const sb_text *content);
// Turns such text into UTF-8, and leaves any other as it is.
sb_status sb_convert_utf16(const char *path, sb_text *content) SB_MUST_USE;
