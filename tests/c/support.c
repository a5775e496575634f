#include "tests/c/support.h"

#include <stdlib.h>

#include "base/files.h"

sb_isa every_isa[] = {SB_ISA_SCALAR, SB_ISA_AVX2, SB_ISA_AVX512, SB_ISA_NEON};

void fail_here(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

sb_isa isa_or_skip(void **state) {
    sb_isa isa = *(sb_isa *)*state;
    if (!sb_isa_available(isa))
        skip();
    return isa;
}

sb_backend *gpu_or_skip(sb_mode mode) {
    sb_backend *backend;
    sb_status status = sb_cuda_backend(0, mode, &backend);
    if (status == SB_UNSUPPORTED && !getenv("EXPECT_GPU"))
        skip();
    OK(status);
    return backend;
}

static uint64_t generator;

void reseed(uint64_t seed) {
    generator = seed;
}

uint64_t random_bits(void) {
    return sb_hash_mix(generator += 0x9E3779B97F4A7C15U);
}

int64_t random_between(int64_t least, int64_t most) {
    return least + (int64_t)(random_bits() % (uint64_t)(most - least + 1));
}

int64_t random_of(const int64_t *choices, int count) {
    return choices[random_between(0, count - 1)];
}

float random_float(void) {
    return (float)(int32_t)random_bits() * 0x1p-31F;
}

void *allocate(sb_arena *arena, int64_t count, size_t size) {
    void *memory = sb_arena_allocate(arena, count, size);
    CHECK(memory, "out of memory");
    return memory;
}

float *random_floats(sb_arena *arena, int64_t count) {
    float *values = allocate(arena, count, sizeof(float));
    for (int64_t i = 0; i < count; i++)
        values[i] = random_float();
    return values;
}

int64_t random_layout(sb_tensor *tensor) {
    int rank = tensor->shape.rank, order[SB_MAX_RANK] = {0};
    bool shuffled = random_between(0, 2) == 0, gapped = random_between(0, 3) == 0;
    for (int i = 0; i < rank; i++) {
        int j = shuffled ? (int)random_between(0, i) : i;
        order[i] = j == i ? i : order[j];
        order[j] = i;
    }
    int64_t stride = gapped ? random_between(1, 2) : 1, span = 1;
    for (int i = rank - 1; i >= 0; i--) {
        tensor->stride[order[i]] = stride;
        span += (tensor->shape.size[order[i]] - 1) * stride;
        stride = stride * tensor->shape.size[order[i]] + (gapped ? random_between(0, 3) : 0);
    }
    return span;
}

static sb_arena scratch_arena;
static const char *scratch_folder;

int make_scratch(void **state) {
    (void)state;
    return sb_make_scratch_folder(&scratch_arena, &scratch_folder) != SB_OK;
}

int remove_scratch(void **state) {
    (void)state;
    sb_remove_scratch_folder(scratch_folder);
    sb_arena_release(&scratch_arena);
    return 0;
}

const char *scratch_path(const char *name) {
    return sb_arena_format(&scratch_arena, "%s/%s", scratch_folder, name);
}

sb_status train_fixture(const char *name, const char *const *overrides, const sb_backend *backend,
                        sb_train_options options, sb_train_result *result) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.yaml", FIXTURES, name);
    int count = 0;
    while (overrides && overrides[count])
        count++;
    options.replace = !options.resume;
    sb_config config;
    OK(sb_config_load(path, overrides, count, &config));
    sb_status status = sb_train(&config, backend, &options, result);
    sb_config_release(&config);
    return status;
}

void expect_pinned(const char *name, const sb_backend *backend, const char *const *overrides) {
    sb_train_result result;
    OK(train_fixture(name, overrides, backend, (sb_train_options){0}, &result));
    sb_text pinned = {0};
    char line[128];
    OK(sb_read_file(FIXTURES "/digests.txt", 4096, &pinned));
    snprintf(line, sizeof line, "%s %s.yaml\n", sb_digest_hex(&result.digest).text, name);
    CHECK(strstr(sb_text_string(&pinned), line), "not pinned: %s", line);
    sb_text_release(&pinned);
}
