#include "capture/import/plain_text.h"

#include <errno.h>
#include <iconv.h>

#include "base/files.h"

enum { MOST_BYTES = 1 << 30, HEAD_BYTES = 512 };

static bool is_utf16(const char *bytes) {
    return sb_starts_with(bytes, "\xFF\xFE") || sb_starts_with(bytes, "\xFE\xFF");
}

// Checkpoints lie beside logs, so the rest of a file is read only if its head is text. A pipe can be read only once.
static sb_status read_if_text(const char *path, sb_text *content) {
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return SB_FAIL_ERRNO("cannot open %s", path);
    char chunk[HEAD_BYTES + 1] = "";
    size_t length = fread(chunk, 1, HEAD_BYTES, stream);
    if (is_utf16(chunk) || !memchr(chunk, '\0', length))
        for (; length > 0 && content->length <= MOST_BYTES; length = fread(chunk, 1, HEAD_BYTES, stream))
            sb_text_append(content, chunk, length);
    sb_status status = ferror(stream) ? SB_FAIL_ERRNO("cannot read %s", path) : sb_text_status(content);
    fclose(stream);
    return content->length > MOST_BYTES ? SB_FAIL(SB_INVALID, "%s is larger than 1 GiB", path) : status;
}

static sb_status convert_utf16(const char *path, sb_text *content) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return SB_FAIL_ERRNO("cannot convert %s from UTF-16", path);
    sb_text converted = {0};
    char *in = content->bytes;
    size_t left = (size_t)content->length;
    int error = E2BIG;
    while (error == E2BIG) {
        char chunk[4096], *out = chunk;
        size_t room = sizeof chunk;
        error = iconv(converter, &in, &left, &out, &room) == (size_t)-1 ? errno : 0;
        sb_text_append(&converted, chunk, sizeof chunk - room);
    }
    iconv_close(converter);
    sb_text_release(content);
    *content = converted;
    return error == EILSEQ ? SB_FAIL(SB_INVALID, "%s begins as UTF-16 and goes on as something else", path)
                           : sb_text_status(content);
}

// The length of an escape sequence such as a colour's.
static size_t escape_length(const char *at) {
    if (at[1] != '[')
        return 1;
    size_t length = 2 + strspn(at + 2, "0123456789;?");
    return length + (at[length] >= '@' && at[length] <= '~');
}

// Drops escape sequences, control characters and what a web page adds (code fences, no-break spaces), and ends
// every line with '\n'. Works in place.
static void strip(sb_text *content) {
    char *out = content->bytes;
    const char *end = out + content->length;
    for (const char *at = out + (sb_starts_with(out, "\xEF\xBB\xBF") ? 3 : 0); at < end;) {
        if (*at == '\033') {
            at += escape_length(at);
            continue;
        }
        if (sb_starts_with(at, "\xC2\xA0")) {
            *out++ = ' ';
            at += 2;
            continue;
        }
        if ((out == content->bytes || out[-1] == '\n') && sb_starts_with(at, "```")) {
            at += strcspn(at, "\r\n");
            continue;
        }
        char c = *at++;
        if (c == '\r' && *at != '\n' && *at != '\r')
            *out++ = '\n';
        else if ((unsigned char)c >= ' ' || c == '\n' || c == '\t')
            *out++ = c;
    }
    *out = '\0';
}

// The YAML and JSON parsers refuse broken UTF-8, which a path in a Windows code page is.
static void repair(char *text, sb_text *repaired) {
    for (char *piece = text; *piece;) {
        size_t length = strcspn(piece, "\n\t");
        char separator = piece[length];
        piece[length] = '\0';
        sb_text_append_printable(repaired, piece);
        sb_text_append(repaired, &separator, separator != '\0');
        piece += length + (separator != '\0');
    }
}

static sb_status split(sb_log *log, const sb_text *text) {
    SB_TRY(sb_text_status(text));
    log->text = sb_arena_copy(log->arena, sb_text_string(text));
    log->has_open_end = !sb_ends_with(log->text, "\n");
    char *rest = sb_arena_allocate(log->arena, text->length + 1, 1);
    if (!rest)
        return SB_NO_MEMORY;
    memcpy(rest, sb_text_string(text), (size_t)text->length);
    for (int64_t capacity = 0; rest && *rest;) {
        if (!sb_arena_reserve(log->arena, &log->lines, &capacity, log->line_count + 1, sizeof *log->lines))
            return SB_NO_MEMORY;
        log->lines[log->line_count++] = strsep(&rest, "\n");
    }
    return sb_arena_status(log->arena);
}

sb_status sb_log_load(sb_log *log) {
    sb_text content = {0}, text = {0};
    sb_status status = read_if_text(log->path, &content);
    if (status == SB_OK && is_utf16(sb_text_string(&content)))
        status = convert_utf16(log->path, &content);
    if (status == SB_OK && content.length > 0) {
        strip(&content);
        repair(content.bytes, &text);
    }
    sb_text_release(&content);
    if (status == SB_OK)
        status = split(log, &text);
    sb_text_release(&text);
    return status;
}
