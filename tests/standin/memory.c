// Device memory. It starts as NaNs, is out of the host's reach but for queued work, and has red zones under ASan.
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/standin/machine.h"

enum { ALIGNMENT = 256, RED_ZONE = 1 << 16 };

typedef struct allocation {
    struct allocation *next;
    char *pages, *start;
    size_t page_bytes, bytes;
} allocation;

static allocation *allocations;
static size_t taken;

void standin_open_memory(bool open) {
    for (const allocation *each = allocations; each; each = each->next)
        mprotect(each->pages, each->page_bytes, open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

bool standin_is_device_memory(const void *start, size_t bytes) {
    for (const allocation *each = allocations; each; each = each->next)
        if ((uintptr_t)start - (uintptr_t)each->start <= each->bytes &&
            (const char *)start + bytes <= each->start + each->bytes)
            return true;
    return false;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    *total = standin_memory_bytes();
    *free = *total - taken;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    if (size > standin_memory_bytes() - taken)
        return cudaErrorMemoryAllocation;
    size_t page_bytes = size + 2 * RED_ZONE;
    allocation *made = malloc(sizeof *made);
    char *pages = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!made || pages == MAP_FAILED)
        standin_violation("the host has no room for %zu bytes", size);
    *made = (allocation){allocations, pages, pages + RED_ZONE - ALIGNMENT, page_bytes, size};
    memset(made->start, 0xFF, size);
    ASAN_POISON_MEMORY_REGION(pages, page_bytes);
    ASAN_UNPOISON_MEMORY_REGION(made->start, size);
    mprotect(pages, page_bytes, PROT_NONE);
    allocations = made;
    taken += size;
    standin_counted.allocations++;
    *devPtr = made->start;
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr) {
    standin_drain();
    allocation **link = &allocations;
    while (*link && (*link)->start != devPtr)
        link = &(*link)->next;
    allocation *freed = *link;
    if (!freed)
        standin_violation("cudaFree was given %p, which cudaMalloc did not give", devPtr);
    *link = freed->next;
    taken -= freed->bytes;
    ASAN_UNPOISON_MEMORY_REGION(freed->pages, freed->page_bytes);
    munmap(freed->pages, freed->page_bytes);
    free(freed);
    return cudaSuccess;
}

__attribute__((destructor)) static void check_for_leaks(void) {
    if (allocations)
        standin_violation("%zu bytes of device memory were never freed", taken);
}

typedef struct {
    void *to;
    const void *from;
    void *staged; // the host's bytes as they were at the call
    size_t bytes;
    int value;
} transfer;

static void run_transfer(const void *arguments) {
    const transfer *self = arguments;
    if (self->from)
        memcpy(self->to, self->from, self->bytes);
    else
        memset(self->to, self->value, self->bytes);
    free(self->staged);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind, cudaStream_t stream) {
    if (standin_is_device_memory(dst, count) != (kind != cudaMemcpyDeviceToHost) ||
        standin_is_device_memory(src, count) != (kind != cudaMemcpyHostToDevice))
        standin_violation("a copy of %zu bytes is not between the memories that its kind, %d, names", count, kind);
    transfer work = {dst, src, NULL, count};
    if (kind == cudaMemcpyHostToDevice) {
        work.from = work.staged = malloc(count);
        if (!work.staged)
            standin_violation("the host has no room for %zu bytes", count);
        memcpy(work.staged, src, count);
    } else if (kind == cudaMemcpyDeviceToHost) {
        standin_counted.copies_back++;
        standin_counted.bytes_back += (long)count;
    }
    standin_enqueue(stream, run_transfer, &work, sizeof work);
    return cudaSuccess; // NOLINT(clang-analyzer-unix.Malloc): the work frees it
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    if (!standin_is_device_memory(devPtr, count))
        standin_violation("a memset of %zu bytes is not in device memory", count);
    standin_enqueue(stream, run_transfer, &(transfer){.to = devPtr, .bytes = count, .value = value}, sizeof(transfer));
    return cudaSuccess;
}
