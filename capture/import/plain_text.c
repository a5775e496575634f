#include "capture/import/plain_text.h"

#include "base/input.h"

enum { START_BYTES = 512 };

// Checkpoints lie beside logs, so the rest of a file is read only if its start is text.
static sb_status read_if_text(sb_input *input, int64_t most_bytes, sb_text *content) {
    SB_TRY(sb_input_read_start(input, START_BYTES, content));
    if (!sb_is_utf16(content) && strlen(sb_text_string(content)) < (size_t)content->length) {
        sb_text_clear(content);
        return SB_OK;
    }
    SB_TRY(sb_input_read_rest(input, most_bytes, content));
    return sb_convert_utf16(input->path, content);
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
    int64_t most = 1;
    for (const char *end = rest; (end = strchr(end, '\n')); end++)
        most++;
    if (!(log->lines = sb_arena_allocate(log->arena, most, sizeof *log->lines)))
        return SB_NO_MEMORY;
    while (rest && *rest)
        log->lines[log->line_count++] = strsep(&rest, "\n");
    return sb_arena_status(log->arena);
}

sb_status sb_log_load(sb_log *log, int64_t most_bytes) {
    sb_text content = {0}, text = {0};
    sb_input input;
    sb_status status = sb_input_open(log->path, &input);
    if (status == SB_OK)
        status = read_if_text(&input, most_bytes, &content);
    sb_input_close(&input);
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
