// Values for Jansson that it would otherwise refuse, documents to and from text, and limits on what it parses.
#pragma once

#include <jansson.h>

#include "base/text.h"

json_t *sb_json_text(const char *untrusted); // null for NULL; broken UTF-8 and control characters become '?'
json_t *sb_json_real(double value);          // null for NaN and infinities

// As json_loadb, so *document is NULL if the text is no JSON. It fails only when memory runs out, which Jansson itself
// would take for bad text, or pass over with a character lost.
sb_status sb_json_read(const char *text, size_t length, size_t flags, json_error_t *error, json_t **document)
    SB_MUST_USE;

// Appends the document and releases it. A NULL document, which is how Jansson passes on a failure, is an error.
sb_status sb_json_write(json_t *document, size_t flags, sb_text *out) SB_MUST_USE;

// A parsed value may take many times its text, so a stranger's is measured first. Looks at the value that the
// text begins with, valid or not, and refuses it if it nests too deep or holds more than so many values or bytes. The
// error does not name the file.
sb_status sb_json_check_extent(const char *text, int64_t length, int64_t most_values, int64_t most_bytes) SB_MUST_USE;

// Add `item` and return the container; if either is NULL or memory runs out, release both and return NULL.
json_t *sb_json_append(json_t *array, json_t *item);
json_t *sb_json_set(json_t *object, const char *untrusted_key, json_t *item);
