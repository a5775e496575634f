// What the C tests share.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/integers.h"
#include "base/text.h"
#include "engine/kernels/transfer.h"
#include "engine/train/train.h"

// cmocka's checks leave by longjmp, which the analyzer cannot see.
_Noreturn void fail_here(const char *file, int line, const char *format, ...) SB_PRINTF(3, 4);
#define CHECK(condition, ...) ((condition) ? (void)0 : fail_here(__FILE__, __LINE__, __VA_ARGS__))
#define OK(call) CHECK((call) == SB_OK, "%s: %s", #call, sb_last_error())
#define FAILS_WITH(call, words)                                                                                        \
    CHECK((call) != SB_OK && strstr(sb_last_error(), words), "expected '%s', got '%s'", words, sb_last_error())

#define TEST(name) static void name(void **state __attribute__((unused)))

// One test for each instruction set, named after it. Those that this CPU lacks are reported as skipped.
extern sb_isa every_isa[SB_ISA_COUNT];
#define ON_ISA(test, isa, name)                                                                                        \
    { #test " on " name, test, NULL, NULL, &every_isa[isa] }
#define ON_EVERY_ISA(test)                                                                                             \
    ON_ISA(test, SB_ISA_SCALAR, "scalar"), ON_ISA(test, SB_ISA_AVX2, "avx2"), ON_ISA(test, SB_ISA_AVX512, "avx512"),   \
        ON_ISA(test, SB_ISA_NEON, "neon")
sb_isa isa_or_skip(void **state);

// The first GPU, or its stand-in; with neither, the test is skipped.
sb_backend *gpu_or_skip(sb_mode mode);

// A seeded generator that owes nothing to seeds/.
void reseed(uint64_t seed);
uint64_t random_bits(void);
int64_t random_between(int64_t least, int64_t most);
int64_t random_of(const int64_t *choices, int count);
#define ONE_OF(...) random_of((const int64_t[]){__VA_ARGS__}, (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)))
float random_float(void); // from -1 to 1

void *allocate(sb_arena *arena, int64_t count, size_t size);
float *random_floats(sb_arena *arena, int64_t count);
// Strides for the shape: dense, or with the axes in another order and gaps between them. Returns the span in elements.
int64_t random_layout(sb_tensor *tensor);

// For cmocka's set-up and tear-down: a folder that lasts one group of tests.
int make_scratch(void **state);
int remove_scratch(void **state);
const char *scratch_path(const char *name);

// Trains fixtures/NAME.yaml with overrides that end with NULL. `run_path` may be NULL.
sb_status train_fixture(const char *name, const char *const *overrides, const sb_backend *backend,
                        sb_train_options options, sb_train_result *result);
// The same, which must give the digest in fixtures/digests.txt.
void expect_pinned(const char *name, const sb_backend *backend, const char *const *overrides);
