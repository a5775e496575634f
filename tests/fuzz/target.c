#include "tests/fuzz/target.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { MOST_FILES = 8, LONGEST_NAME = 40 };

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

void unpack_folder(fuzz_input input, const char *first_name) {
    sb_remove_scratch_folder(FOLDER);
    REQUIRE(mkdir(FOLDER, 0700) == 0);
    char path[PATH_MAX], name[LONGEST_NAME + 1];
    snprintf(path, sizeof path, FOLDER "/%s", first_name);
    const uint8_t *start = input.bytes, *end = start + input.length, *at = start;
    for (int count = 1; count < MOST_FILES && (at = memmem(at, (size_t)(end - at), "\n==> ", 5));) {
        size_t heading = read_heading(at, end, name);
        if (heading == 0) {
            at++;
            continue;
        }
        if (at > input.bytes)
            write_file(path, (fuzz_input){start, (size_t)(at - start)});
        snprintf(path, sizeof path, FOLDER "/%s", name);
        start = at += heading;
        count++;
    }
    write_file(path, (fuzz_input){start, (size_t)(end - start)});
}
