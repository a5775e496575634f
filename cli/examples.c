#include "cli/examples.h"

#include <stdio.h>

#define EXAMPLE(name, ...) name,
const char *const cli_example_names[] = {
#include "examples.inc"
    NULL};
#undef EXAMPLE

#define EXAMPLE(name, ...) (const unsigned char[]){__VA_ARGS__},
static const unsigned char *const texts[] = {
#include "examples.inc"
};

const char *cli_example_text(const char *name) {
    int index = sb_word_index(name, cli_example_names);
    return index >= 0 ? (const char *)texts[index] : NULL;
}

sb_hint cli_suggest_example(const char *name) {
    const char *slash = strrchr(name, '/'), *file = slash ? slash + 1 : name;
    char stem[64];
    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(file, "."), file);
    return sb_suggest(stem, cli_example_names);
}
