#include "base/json.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

enum { MOST_DEPTH = 64 };

json_t *sb_json_text(const char *untrusted) {
    if (!untrusted)
        return json_null();
    sb_text text = {0};
    sb_text_append_printable(&text, untrusted);
    json_t *value = text.failed ? NULL : json_string(sb_text_string(&text));
    sb_text_release(&text);
    return value;
}

json_t *sb_json_real(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static _Thread_local bool ran_out;

static void *allocate_watched(size_t bytes) {
    void *memory = malloc(bytes);
    ran_out |= !memory;
    return memory;
}

static void watch_allocations(void) {
    json_set_alloc_funcs(allocate_watched, free);
}

sb_status sb_json_read(const char *text, size_t length, size_t flags, json_error_t *error, json_t **document) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_allocations);
    ran_out = false;
    *document = json_loadb(text, length, flags, error);
    if (!ran_out)
        return SB_OK;
    json_decref(*document);
    *document = NULL;
    return SB_FAIL_MEMORY();
}

static int append_piece(const char *piece, size_t length, void *out) {
    sb_text_append(out, piece, length);
    return 0;
}

sb_status sb_json_write(json_t *document, size_t flags, sb_text *out) {
    bool written = document && json_dump_callback(document, append_piece, out, flags) == 0;
    json_decref(document);
    return written ? sb_text_status(out) : SB_FAIL_MEMORY();
}

sb_status sb_json_check_extent(const char *text, int64_t length, int64_t most_values, int64_t most_bytes) {
    int64_t depth = 0, values = 0;
    bool in_string = false;
    for (int64_t at = 0; at < length; at++) {
        char c = text[at];
        if (at >= most_bytes)
            return SB_FAIL(SB_INVALID, "a value is larger than the limit of %lld MiB", (long long)most_bytes >> 20);
        if (in_string) {
            at += c == '\\';
            in_string = c != '"';
        } else if (c == '"') {
            in_string = true;
        } else if (c == '[' || c == '{' || c == ',') {
            depth += c != ',';
            if (depth > MOST_DEPTH)
                return SB_FAIL(SB_INVALID, "JSON is nested more than %d levels deep", MOST_DEPTH);
            if (++values > most_values)
                return SB_FAIL(SB_INVALID, "a list or object holds more than %lld values", (long long)most_values);
        } else {
            depth -= c == ']' || c == '}';
        }
        if (depth <= 0 && !in_string && (c == ']' || c == '}' || c == ',' || c == '"'))
            break;
    }
    return SB_OK;
}

json_t *sb_json_append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *sb_json_set(json_t *object, const char *untrusted_key, json_t *item) {
    json_t *key = sb_json_text(untrusted_key);
    if (json_object_set_new(object, json_string_value(key), item) != 0) {
        json_decref(object);
        object = NULL;
    }
    json_decref(key);
    return object;
}
