#include "tests/standin/vendor_math.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *zeroed(int64_t count, size_t size) {
    void *memory = calloc((size_t)count, size);
    REQUIRE(memory, "the host has no memory for %lld elements", (long long)count);
    return memory;
}

vendor_product vendor_product_new(int64_t m, int64_t n, int64_t k) {
    return (vendor_product){
        m, n, k, zeroed(m * k, sizeof(float)), zeroed(k * n, sizeof(float)), zeroed(m * n, sizeof(float))};
}

void vendor_product_free(vendor_product *product) {
    free(product->a);
    free(product->b);
    free(product->c);
}

static void drop_bits(float *values, int64_t count, int dropped) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        if ((bits & 0x7fffffff) < 0x7f800000)
            bits = (bits + (1U << (dropped - 1))) >> dropped << dropped;
        memcpy(&values[i], &bits, sizeof bits);
    }
}

// A race keeps its order within a process, so that running it twice in a row does not give it away.
static int64_t *order_of_terms(int64_t count, vendor_method method) {
    int64_t *order = zeroed(count, sizeof *order);
    uint64_t state = (uint64_t)getpid();
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        int64_t place = method.kind == VENDOR_RACY ? (int64_t)(state >> 33) % (i + 1) : i;
        order[i] = order[place];
        order[place] = method.backwards ? count - 1 - i : i;
    }
    return order;
}

static void add_scaled(float *restrict sums, float factor, const float *restrict terms, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        sums[i] += factor * terms[i];
}

void vendor_multiply(const vendor_product *product, vendor_method method, float *workspace) {
    int64_t m = product->m, n = product->n, k = product->k;
    if (method.kind == VENDOR_TF32 || method.kind == VENDOR_NARROW) {
        int dropped = method.kind == VENDOR_TF32 ? 13 : 16;
        drop_bits(product->a, m * k, dropped);
        drop_bits(product->b, k * n, dropped);
    }
    int64_t *order = order_of_terms(k, method);
    float *scratch = zeroed(n, sizeof(float));
    memset(product->c, 0, (size_t)(m * n) * sizeof(float));
    for (int64_t slice = 0; slice < method.slices; slice++) {
        int64_t first = k * slice / method.slices, end = k * (slice + 1) / method.slices;
        for (int64_t row = 0; row < m; row++) {
            float *sums = workspace ? workspace + (slice * m + row) * n : scratch;
            memset(sums, 0, (size_t)n * sizeof(float));
            for (int64_t i = first; i < end; i++)
                add_scaled(sums, product->a[row * k + order[i]], product->b + order[i] * n, n);
            add_scaled(product->c + row * n, 1, sums, n);
        }
    }
    free(scratch);
    free(order);
}

void vendor_spend(vendor_kind kind) {
    static const double milliseconds[] = {
        [VENDOR_TF32] = 1, [VENDOR_NARROW] = 1.5, [VENDOR_RACY] = 2, [VENDOR_PLAIN] = 4, [VENDOR_SPLIT] = 5};
    if (standin_setting("FASTEST", 0) == kind)
        standin_spend(0.5);
    else
        standin_spend(kind == VENDOR_SPLIT && vendor_prefers_split() ? 3 : milliseconds[kind]);
}

bool vendor_prefers_split(void) {
    return standin_multiprocessors() >= 60;
}

bool vendor_has_tf32(void) {
    const char *override = getenv("NVIDIA_TF32_OVERRIDE");
    return standin_capability() >= 80 && !(override && strcmp(override, "0") == 0);
}

int vendor_version_part(size_t version, libraryPropertyType part) {
    REQUIRE(part <= PATCH_LEVEL, "there is no library property %d", part);
    return (int)(part == MAJOR_VERSION ? version / 10000 : part == MINOR_VERSION ? version / 100 % 100 : version % 100);
}

void *vendor_new(size_t bytes, const char *tag) {
    const char **object = zeroed(1, bytes);
    *object = tag;
    return object;
}

void *vendor_live(const void *object, const char *tag) {
    REQUIRE(object && *(const char *const *)object == tag, "not a live %s: %p", tag, object);
    return (void *)object;
}

void vendor_free(void *object, const char *tag) {
    *(const char *volatile *)vendor_live(object, tag) = NULL; // volatile, or the store before free is dropped
    free(object);
}

void vendor_require_device(const char *name, vendor_span span, size_t alignment) {
    REQUIRE(standin_is_device_memory(span.start, span.bytes), "%s: the %zu bytes at %p are not all device memory", name,
            span.bytes, span.start);
    REQUIRE((uintptr_t)span.start % alignment == 0, "%s: %p is not aligned to %zu bytes", name, span.start, alignment);
}

bool vendor_overlap(vendor_span a, vendor_span b) {
    uintptr_t a_start = (uintptr_t)a.start, b_start = (uintptr_t)b.start;
    return a.bytes && b.bytes && a_start < b_start + b.bytes && b_start < a_start + a.bytes;
}
