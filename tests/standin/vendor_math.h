// What the doubles of cuBLASLt and cuDNN share: one matrix product in several roundings, and checks of pointers.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <library_types.h>

#include "tests/standin/standin.h"

#define REQUIRE(condition, ...) ((condition) ? (void)0 : standin_violation(__VA_ARGS__))
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

// The first three are numbered as in STANDIN_FASTEST.
typedef enum { VENDOR_PLAIN = 1, VENDOR_SPLIT, VENDOR_RACY, VENDOR_TF32, VENDOR_NARROW } vendor_kind;

typedef struct {
    vendor_kind kind;
    int64_t slices; // of each sum, added up separately
    bool backwards;
} vendor_method;

// c[m][n] = a[m][k] b[k][n], packed, on the host.
typedef struct {
    int64_t m, n, k;
    float *a, *b, *c;
} vendor_product;

vendor_product vendor_product_new(int64_t m, int64_t n, int64_t k);
void vendor_product_free(vendor_product *product);
// May round a and b in place. The slices' sums go to the workspace, if one is given: slices * m * n floats.
void vendor_multiply(const vendor_product *product, vendor_method method, float *workspace);

// For queued work to call.
void vendor_spend(vendor_kind kind);
// Whether the heuristics rank VENDOR_SPLIT above VENDOR_PLAIN.
bool vendor_prefers_split(void);
bool vendor_has_tf32(void);
int vendor_version_part(size_t version, libraryPropertyType part);

// Zeroed heap objects that begin with a tag, which must be a pointer-sized field. They are kept in no list, as that
// would hide a caller's leak from LeakSanitizer.
void *vendor_new(size_t bytes, const char *tag);
void *vendor_live(const void *object, const char *tag);
void vendor_free(void *object, const char *tag);

typedef struct {
    const void *start;
    size_t bytes;
} vendor_span;

void vendor_require_device(const char *name, vendor_span span, size_t alignment);
bool vendor_overlap(vendor_span a, vendor_span b);
