#include "capture/import/python_json.h"

#include "base/json.h"
#include "base/numbers.h"
#include "capture/record.h"

enum { MOST_VALUES = 10000000 };

static const char *const special_numbers[] = {"NaN", "Infinity", "-Infinity", NULL};

static size_t special_length(const char *at) {
    for (const char *const *word = special_numbers; *word; word++)
        if (*at == **word && sb_starts_with(at, *word))
            return strlen(*word);
    return 0;
}

// Jansson takes those words only as strings.
sb_status sb_python_json_parse(const char *text, json_t **document, json_error_t *error) {
    SB_TRY(sb_json_check_extent(text, (int64_t)strlen(text), MOST_VALUES, INT64_MAX));
    sb_text strict = {0};
    const char *copied = text, *at = text;
    for (bool in_string = false; *at; at++) {
        size_t special = in_string ? 0 : special_length(at);
        if (special) {
            sb_text_append(&strict, copied, (size_t)(at - copied));
            sb_text_format(&strict, "\"%.*s\"", (int)special, at);
            copied = at + special;
            at = copied - 1;
        } else if (*at == '"') {
            in_string = !in_string;
        } else if (*at == '\\' && at[1]) {
            at++;
        }
    }
    sb_text_append(&strict, copied, (size_t)(at - copied));
    sb_status status = sb_text_status(&strict);
    if (status == SB_OK)
        status = sb_json_read(sb_text_string(&strict), (size_t)strict.length,
                              JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, error, document);
    sb_text_release(&strict);
    return status;
}

const char *sb_python_json_number(sb_arena *arena, const json_t *value) {
    if (json_is_number(value))
        return sb_arena_copy(arena, sb_format_real(json_number_value(value)).text);
    const char *text = json_string_value(value);
    bool is_number = text && (sb_word_index(text, special_numbers) >= 0 || sb_parse_real(text, &(double){0}));
    return is_number ? sb_arena_copy(arena, text) : NULL;
}

bool sb_python_json_count(const json_t *value, int64_t *count) {
    double number = json_number_value(value);
    bool is_number = json_is_string(value) ? sb_parse_real(json_string_value(value), &number) : json_is_number(value);
    if (!is_number || number < 0 || number >= SB_MOST_LOGGED_STEPS || (double)(int64_t)number != number)
        return false;
    *count = (int64_t)number;
    return true;
}
