// What the fuzz targets share. Each runs in a scratch folder, and stops the program if a promise is broken.
#pragma once

#include <stdint.h>

#include "base/files.h"
#include "base/integers.h"

typedef struct {
    const uint8_t *bytes;
    size_t length;
} fuzz_input;

typedef struct {
    const char *name;
    void (*run)(fuzz_input input);
    size_t (*mutate)(uint8_t *bytes, size_t length, size_t room); // NULL for mutate_text
} fuzz_target;

extern const fuzz_target fuzz_config, fuzz_idx, fuzz_coco, fuzz_exif, fuzz_image, fuzz_safetensors, fuzz_logs,
    fuzz_import, fuzz_run_file;

_Noreturn void broken(const char *file, int line, const char *promise);
#define REQUIRE(promise) ((promise) ? (void)0 : broken(__FILE__, __LINE__, #promise))
#define MUST(call) REQUIRE((call) == SB_OK)

// Whether a reader took the input. If not, it must have blamed the input, and said why.
#define ACCEPTS(call) (sb_set_error("%s", ""), is_accepted(call))
bool is_accepted(sb_status status);

void write_file(const char *path, fuzz_input content);

enum { MOST_FILES = 8, LONGEST_NAME = 40 };

typedef struct {
    char name[LONGEST_NAME + 1];
    fuzz_input content;
} fuzz_file;

// An input may hold several files, as `tail -n +1` prints them: each follows a line "==> NAME <==". What comes before
// the first such line is called `first_name`. Returns how many there are.
int split_files(fuzz_input input, const char *first_name, fuzz_file files[MOST_FILES]);
void append_file(sb_text *input, const char *name, fuzz_input content);

// Makes FOLDER anew, with those files.
#define FOLDER "in"
void unpack_folder(fuzz_input input, const char *first_name);
