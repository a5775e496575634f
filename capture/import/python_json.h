// JSON as Python writes it, with NaN and Infinity. Private to capture/import/.
#pragma once

#include <jansson.h>

#include "base/memory.h"

// The document is NULL, with *error filled in, if the text is no JSON; otherwise the caller releases it. Text that is
// past the limits is a failure, whose message names no file.
sb_status sb_python_json_parse(const char *text, json_t **document, json_error_t *error) SB_MUST_USE;
// A number's shortest text, or its own if it is in quotes; NULL for any other value.
const char *sb_python_json_number(sb_arena *arena, const json_t *value);
// Whether the value is a whole number that is fit to count steps.
bool sb_python_json_count(const json_t *value, int64_t *count);
