#include "engine/coco/entries.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define CUT_SHORT "the file ends too soon"

enum { MOST_ENTRY_VALUES = 4000000, MOST_ENTRY_BYTES = 32 << 20 };

typedef struct {
    const char *path, *start, *at, *end; // the text has a terminator
    void *context;
} cursor;

static long long line_of(const cursor *self) {
    long long line = 1;
    for (const char *at = self->start; at < self->at; at++)
        line += *at == '\n';
    return line;
}

static bool skip(cursor *self, char mark) {
    self->at += strspn(self->at, " \t\r\n");
    bool is_there = self->at < self->end && *self->at == mark;
    self->at += is_there;
    return is_there;
}

static sb_status fail_syntax(const cursor *self, const char *problem) {
    return SB_FAIL(SB_INVALID, "%s:%lld: not valid JSON at byte %lld: %s", self->path, line_of(self),
                   (long long)(self->at - self->start), problem);
}

static sb_status expect(cursor *self, char mark, const char *problem) {
    return skip(self, mark) ? SB_OK : fail_syntax(self, self->at < self->end ? problem : CUT_SHORT);
}

static sb_status parse(cursor *self, size_t flags, json_t **value) {
    if (sb_json_check_extent(self->at, self->end - self->at, MOST_ENTRY_VALUES, MOST_ENTRY_BYTES) != SB_OK)
        return SB_FAIL(SB_INVALID, "%s:%lld: %s", self->path, line_of(self), sb_last_error());
    json_error_t error;
    flags |= JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK;
    SB_TRY(sb_json_read(self->at, (size_t)(self->end - self->at), flags, &error, value));
    self->at += error.position > 0 ? error.position : 0;
    if (*value)
        return SB_OK;
    return fail_syntax(self, json_error_code(&error) == json_error_premature_end_of_input ? CUT_SHORT : error.text);
}

static sb_status skip_value(cursor *self) {
    json_t *value;
    SB_TRY(parse(self, 0, &value));
    json_decref(value);
    return SB_OK;
}

static sb_status visit_entry(cursor *self, const sb_json_list *list, long long index) {
    json_t *entry;
    SB_TRY(parse(self, JSON_REJECT_DUPLICATES, &entry));
    sb_status status =
        json_is_object(entry) ? list->take(self->context, entry) : SB_FAIL(SB_INVALID, "it is not an object");
    json_decref(entry);
    return status == SB_OK ? SB_OK : SB_FAIL(status, "%s: %s[%lld]: %s", self->path, list->key, index, sb_last_error());
}

// With no `list`, the entries are only checked.
static sb_status visit_list(cursor *self, const sb_json_list *list) {
    if (!skip(self, '['))
        return list ? SB_FAIL(SB_INVALID, "%s:%lld: '%s' is not a list", self->path, line_of(self), list->key)
                    : skip_value(self);
    if (skip(self, ']'))
        return SB_OK;
    long long index = 0;
    do
        SB_TRY(list ? visit_entry(self, list, index++) : skip_value(self));
    while (skip(self, ','));
    return expect(self, ']', "',' or ']' expected");
}

// `seen` has a bit for each list.
static sb_status visit_member(cursor *self, const sb_json_list *lists, int count, unsigned *seen) {
    json_t *value;
    SB_TRY(parse(self, 0, &value));
    bool is_key = json_is_string(value);
    int list = 0;
    while (is_key && list < count && !sb_equal(json_string_value(value), lists[list].key))
        list++;
    json_decref(value);
    if (!is_key || !skip(self, ':'))
        return fail_syntax(self, "a key and ':' expected");
    if (list == count)
        return visit_list(self, NULL);
    if (*seen & 1U << list)
        return SB_FAIL(SB_INVALID, "%s:%lld: '%s' comes twice", self->path, line_of(self), lists[list].key);
    *seen |= 1U << list;
    return visit_list(self, &lists[list]);
}

static cursor start_of(const char *path, const sb_text *content, void *context) {
    const char *text = sb_text_string(content);
    size_t mark = sb_starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    return (cursor){path, text, text + mark, text + content->length, context};
}

sb_status sb_json_check_start(const char *path, const sb_text *start, const char *key) {
    cursor self = start_of(path, start, NULL);
    if (start->length >= 4 && memchr(start->bytes, 0, 4))
        return SB_FAIL(SB_INVALID, "%s is not JSON in UTF-8; if it is in UTF-16, save it again", path);
    if (skip(&self, '{'))
        return SB_OK;
    return SB_FAIL(SB_INVALID, "%s does not begin with '{', so it is not a JSON object with a list of '%s'", path, key);
}

sb_status sb_json_visit_lists(const char *path, const sb_text *content, const sb_json_list *lists, int count,
                              void *context) {
    cursor self = start_of(path, content, context);
    skip(&self, '{');
    unsigned seen = 0;
    if (!skip(&self, '}')) {
        do
            SB_TRY(visit_member(&self, lists, count, &seen));
        while (skip(&self, ','));
        SB_TRY(expect(&self, '}', "',' or '}' expected"));
    }
    if (skip(&self, '{') || self.at < self.end)
        return fail_syntax(&self, "there is more after the object");
    for (int list = 0; list < count; list++)
        if (!(seen & 1U << list))
            return SB_FAIL(SB_INVALID, "%s has no list of '%s'", path, lists[list].key);
    return SB_OK;
}
