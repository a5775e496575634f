// A safetensors file: as anyone's weights, matched to a small model, and sealed anew as one of our checkpoints.
#include "base/safetensors.h"
#include "base/numbers.h"
#include "base/tensor_file.h"
#include "engine/models/pretrained.h"
#include "engine/train/config.h"
#include "tests/fuzz/target.h"

#define PATH "a.safetensors"
#define BEFORE_SEAL "{\"__metadata__\":{\"sha256\":\""

enum { LENGTH_BYTES = 8, SEAL_AT = LENGTH_BYTES + sizeof BEFORE_SEAL - 1, SEAL_DIGITS = 64 };

// A header that has grown or shrunk would never be parsed, so a length of 0 stands for "up to the first line end".
static void mend_length(sb_text *file) {
    uint8_t *bytes = (uint8_t *)file->bytes;
    if (file->length > LENGTH_BYTES && sb_load_le(bytes, LENGTH_BYTES) == 0)
        sb_store_le(bytes, strcspn(file->bytes + LENGTH_BYTES, "\n") + 1, LENGTH_BYTES);
}

static void mend_seal(sb_text *file) {
    if (file->length < SEAL_AT + SEAL_DIGITS || !sb_starts_with(file->bytes + LENGTH_BYTES, BEFORE_SEAL))
        return;
    memset(file->bytes + SEAL_AT, '0', SEAL_DIGITS);
    sb_digest digest = sb_sha256_of(file->bytes, (size_t)file->length);
    memcpy(file->bytes + SEAL_AT, sb_digest_hex(&digest).text, SEAL_DIGITS);
}

static void read_floats(const sb_tensor_file *file, const sb_stored_tensor *tensor) {
    // The content has room to spare behind it, where the sanitizer sees nothing wrong.
    int64_t start = (const char *)tensor->bytes - file->content.bytes, width = sb_equal(tensor->dtype, "F32") ? 4 : 2;
    REQUIRE(start >= 0 && start + sb_shape_count(&tensor->shape) * width <= file->content.length);
    float *values = sb_allocate(sb_shape_count(&tensor->shape), sizeof *values);
    REQUIRE(values);
    sb_read_stored_floats(tensor, values);
    sb_free(values);
}

static void read_weights(void) {
    sb_tensor_file file;
    if (ACCEPTS(sb_tensor_file_open(PATH, &file))) {
        for (const sb_stored_tensor *tensor = file.tensors; tensor < file.tensors + file.count; tensor++) {
            REQUIRE(sb_tensor_file_find(&file, tensor->name) == tensor);
            if (sb_is_stored_float(tensor))
                read_floats(&file, tensor);
        }
    }
    sb_tensor_file_close(&file);
}

static void match_to_model(void) {
    static sb_config config;
    if (config.steps == 0) {
        MUST(sb_config_parse("{data: {format: shapes}, train: {steps: 1}, model: {weights: " PATH ", layers: [{conv:"
                             " {channels: 3, kernel: 1, bias: no}}, flatten, {linear: {features: 2, name: fc}}]}}",
                             "the model", NULL, 0, &config));
        MUST(
            sb_build_model(&config.arena, &config.model, &(sb_dataset){.sample = SB_SHAPE(1, 1, 1)}, 0, &config.graph));
    }
    sb_arena arena = {0};
    sb_pretrained pretrained = {0};
    ACCEPTS(sb_pretrained_open(&arena, &config.model, &config.graph, &pretrained));
    sb_pretrained_close(&pretrained);
    sb_arena_release(&arena);
}

static void read_checkpoint(void) {
    sb_sealed_file file;
    sb_tensor tensor;
    if (ACCEPTS(sb_sealed_open(PATH, &file)) && *sb_sealed_metadata(&file, "format") &&
        ACCEPTS(sb_sealed_tensor(&file, "fc.weight", SB_SHAPE(2, 3), &tensor))) {
        uint32_t elements[2 * 3];
        sb_read_elements(&tensor, 0, SB_COUNT(elements), elements);
    }
    sb_sealed_close(&file);
}

static void run(fuzz_input input) {
    sb_text file = {0};
    sb_text_append(&file, input.bytes, input.length);
    mend_length(&file);
    mend_seal(&file);
    write_file(PATH, (fuzz_input){(const uint8_t *)sb_text_string(&file), (size_t)file.length});
    sb_text_release(&file);
    read_weights();
    match_to_model();
    read_checkpoint();
    ACCEPTS(sb_safetensors_digest(PATH, &(sb_digest){0}));
}

const fuzz_target fuzz_safetensors = {"safetensors", run};
