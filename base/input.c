#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/integers.h"
#include "base/memory.h"

enum { CHUNK_BYTES = 65536, WRITER_MILLISECONDS = 500 };

// A writer that was started beside us may not have opened its end yet. One that has may take as long as it likes.
static sb_status await_writer(const sb_input *input) {
    if (poll(&(struct pollfd){fileno(input->stream), POLLIN}, 1, WRITER_MILLISECONDS) > 0)
        return SB_OK;
    int first = getc(input->stream);
    if (feof(input->stream))
        return SB_FAIL(SB_INVALID, "%s is a pipe that no program writes to", input->path);
    clearerr(input->stream);
    ungetc(first, input->stream);
    return SB_OK;
}

sb_status sb_input_open(const char *path, sb_input *input) {
    *input = (sb_input){.path = path};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0 || !(input->stream = fdopen(file, "rb"))) {
        sb_status failure = SB_FAIL_ERRNO("cannot open %s", path);
        if (file >= 0)
            close(file);
        return failure;
    }
    input->size = S_ISREG(status.st_mode) ? status.st_size : -1;
    if (S_ISFIFO(status.st_mode))
        SB_TRY(await_writer(input));
    return fcntl(file, F_SETFL, 0) == 0 ? SB_OK : SB_FAIL_ERRNO("cannot read %s", path);
}

sb_status sb_input_read_start(sb_input *input, int64_t bytes, sb_text *content) {
    // Growing by doubling would take up to three times the file's size.
    if (input->size > 0 && !sb_reserve(&content->bytes, &content->capacity, sb_min(bytes, input->size) + 1, 1))
        return SB_NO_MEMORY;
    char chunk[CHUNK_BYTES];
    for (size_t length = 1; length > 0 && content->length < bytes && !content->failed;) {
        length = fread(chunk, 1, (size_t)sb_min(CHUNK_BYTES, bytes - content->length), input->stream);
        sb_text_append(content, chunk, length);
    }
    return ferror(input->stream) ? SB_FAIL_ERRNO("cannot read %s", input->path) : sb_text_status(content);
}

static sb_status refuse_size(const sb_input *input, int64_t limit, const char *remark) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB"};
    int unit = 0;
    for (; limit % 1024 == 0 && unit + 1 < SB_COUNT(units); unit++)
        limit /= 1024;
    return SB_FAIL(SB_INVALID, "%s is larger than the limit of %lld %s%s", input->path, (long long)limit, units[unit],
                   remark);
}

sb_status sb_input_check_size(const sb_input *input, int64_t limit) {
    // The kernel's own files claim a page, whatever they hold.
    return input->size <= sb_max(limit, CHUNK_BYTES) ? SB_OK : refuse_size(input, limit, "");
}

sb_status sb_input_read_rest(sb_input *input, int64_t limit, sb_text *content) {
    SB_TRY(sb_input_check_size(input, limit));
    // Those that claim nothing may be endless, as pipes may.
    int64_t most = input->size > 0 ? limit : sb_min(limit, SB_MOST_PIPED_BYTES);
    SB_TRY(sb_input_read_start(input, most, content));
    if (content->length <= most && getc(input->stream) == EOF)
        return SB_OK;
    return refuse_size(input, most, most < limit ? " for a pipe or a device; save it to a file" : "");
}

void sb_input_close(sb_input *input) {
    if (input->stream)
        fclose(input->stream);
    input->stream = NULL;
}

bool sb_is_utf16(const sb_text *content) {
    return sb_starts_with(sb_text_string(content), "\xFF\xFE") || sb_starts_with(sb_text_string(content), "\xFE\xFF");
}

sb_status sb_convert_utf16(const char *path, sb_text *content) {
    if (!sb_is_utf16(content))
        return SB_OK;
    if (content->length >= 4 && memcmp(content->bytes, "\xFF\xFE\0\0", 4) == 0)
        return SB_FAIL(SB_INVALID, "%s is in UTF-32; save it as UTF-8", path);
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
