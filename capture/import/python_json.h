// JSON as Python writes it, with NaN and Infinity. Private to capture/import/.
#pragma once

#include <jansson.h>

#include "base/memory.h"

// NULL, with *error filled in, if the text is no JSON. The caller releases the document.
json_t *sb_python_json_parse(const char *text, json_error_t *error);
// A number's shortest text; NULL for any other value.
const char *sb_python_json_number(sb_arena *arena, const json_t *value);
// Whether the value is a whole number that is fit to count steps.
bool sb_python_json_count(const json_t *value, int64_t *count);
