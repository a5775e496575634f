#include "base/json.h"

#include <math.h>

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

static int append_piece(const char *piece, size_t length, void *out) {
    sb_text_append(out, piece, length);
    return 0;
}

sb_status sb_json_write(json_t *document, size_t flags, sb_text *out) {
    bool written = document && json_dump_callback(document, append_piece, out, flags) == 0;
    json_decref(document);
    return written ? sb_text_status(out) : SB_FAIL_MEMORY();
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
