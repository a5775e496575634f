#include "tests/fuzz/target.h"

#include <stdlib.h>
#include <sys/stat.h>

void broken(const char *file, int line, const char *promise) {
    fprintf(stderr, "%s:%d: not so: %s\nThe last error was: %s\n", file, line, promise, sb_last_error());
    abort();
}

bool is_accepted(sb_status status) {
    REQUIRE(status == SB_OK || (status == SB_INVALID && *sb_last_error()) ||
            (status == SB_SYSTEM && sb_starts_with(sb_last_error(), "cannot "))); // a file that the input names
    return status == SB_OK;
}

void write_file(const char *path, fuzz_input content) {
    FILE *stream = fopen(path, "wbe");
    REQUIRE(stream);
    REQUIRE(fwrite(content.bytes, 1, content.length, stream) == content.length);
    REQUIRE(fclose(stream) == 0);
}

// The length of the line that announces a file at `at`, or 0. A name cannot lead out of the folder.
static size_t read_heading(const uint8_t *at, const uint8_t *end, char name[LONGEST_NAME + 1]) {
    char line[2 * LONGEST_NAME] = "";
    memcpy(line, at, (size_t)sb_min(end - at, sizeof line - 1));
    int length = 0;
    bool is_heading = sscanf(line, "\n==> %40[a-zA-Z0-9_.-] <==%n", name, &length) == 1 && length > 0;
    return is_heading && name[0] != '.' && line[length] == '\n' ? (size_t)length + 1 : 0;
}

int split_files(fuzz_input input, const char *first_name, fuzz_file files[MOST_FILES]) {
    const uint8_t *end = input.bytes + input.length, *at = input.bytes;
    fuzz_file *last = files, next;
    *last = (fuzz_file){.content = input};
    snprintf(last->name, sizeof last->name, "%s", first_name);
    while (last + 1 < files + MOST_FILES && (at = memmem(at, (size_t)(end - at), "\n==> ", 5))) {
        size_t heading = read_heading(at, end, next.name);
        if (heading > 0) {
            last->content.length = (size_t)(at - last->content.bytes);
            next.content = (fuzz_input){at + heading, (size_t)(end - at) - heading};
            last += at > input.bytes;
            *last = next;
        }
        at += heading > 0 ? heading : 1;
    }
    return (int)(last - files) + 1;
}

void append_file(sb_text *input, const char *name, fuzz_input content) {
    sb_text_format(input, "\n==> %s <==\n", name);
    sb_text_append(input, content.bytes, content.length);
}

void unpack_folder(fuzz_input input, const char *first_name) {
    sb_remove_scratch_folder(FOLDER);
    REQUIRE(mkdir(FOLDER, 0700) == 0);
    fuzz_file files[MOST_FILES];
    for (int i = 0, count = split_files(input, first_name, files); i < count; i++) {
        char path[sizeof FOLDER "/" + LONGEST_NAME];
        snprintf(path, sizeof path, FOLDER "/%s", files[i].name);
        write_file(path, files[i].content);
    }
}
