#include "base/markup.h"

#include <stdarg.h>

static void append_escaped(sb_text *out, const char *untrusted, size_t length) {
    static const char special[] = "&<>\"'";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    sb_text raw = {0}, printable = {0};
    sb_text_append(&raw, untrusted, length);
    sb_text_append_printable(&printable, sb_text_string(&raw));
    for (const char *at = sb_text_string(&printable); *at;) {
        size_t plain = strcspn(at, special);
        sb_text_append(out, at, plain);
        at += plain;
        if (*at)
            sb_text_format(out, "%s", entities[strchr(special, *at++) - special]);
    }
    out->failed |= raw.failed || printable.failed;
    sb_text_release(&raw);
    sb_text_release(&printable);
}

void sb_markup(sb_text *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    while (*format) {
        size_t length = strcspn(format + 1, "%") + 1;
        if (sb_starts_with(format, "%s")) {
            const char *text = va_arg(arguments, const char *);
            append_escaped(out, text, strlen(text));
            length = strlen("%s");
        } else if (sb_starts_with(format, "%d")) {
            sb_text_format(out, "%d", va_arg(arguments, int));
            length = strlen("%d");
        } else if (sb_starts_with(format, "%lld")) {
            sb_text_format(out, "%lld", va_arg(arguments, long long));
            length = strlen("%lld");
        } else {
            sb_text_append(out, format, length);
        }
        format += length;
    }
    va_end(arguments);
}

void sb_markup_lines(sb_text *out, const char *lines) {
    while (*lines) {
        size_t length = strcspn(lines, "\n");
        append_escaped(out, lines, length);
        sb_text_append(out, "\n", 1);
        lines += length + (lines[length] == '\n');
    }
}
