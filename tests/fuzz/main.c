// libFuzzer's entry points. Usage: fuzz --target=NAME [LIBFUZZER_ARGUMENT]..., with absolute paths.
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "tests/fuzz/draws.h"
#include "tests/fuzz/target.h"

static const fuzz_target *const targets[] = {&fuzz_config,      &fuzz_idx,  &fuzz_coco,   &fuzz_exif,    &fuzz_image,
                                             &fuzz_safetensors, &fuzz_logs, &fuzz_import, &fuzz_run_file};
static const fuzz_target *chosen;
static sb_arena arena;
static const char *scratch;

static void remove_scratch(void) {
    sb_remove_scratch_folder(scratch);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is libFuzzer's
int LLVMFuzzerInitialize(int *count, char ***arguments) {
    static const char flag[] = "--target=";
    const char *first = *count > 1 ? (*arguments)[1] : "";
    for (int i = 0; i < SB_COUNT(targets); i++)
        if (sb_starts_with(first, flag) && sb_equal(first + strlen(flag), targets[i]->name))
            chosen = targets[i];
    if (!chosen) {
        fprintf(stderr, "The first argument must be one of:\n");
        for (int i = 0; i < SB_COUNT(targets); i++)
            fprintf(stderr, "  %s%s\n", flag, targets[i]->name);
        exit(2);
    }
    json_object_seed(1); // so that a run can be repeated
    MUST(sb_make_scratch_folder(&arena, &scratch));
    REQUIRE(atexit(remove_scratch) == 0 && chdir(scratch) == 0);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed) {
    start_draws(seed);
    return (chosen->mutate ? chosen->mutate : mutate_text)(bytes, length, room);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    chosen->run((fuzz_input){bytes, length});
    return 0;
}
