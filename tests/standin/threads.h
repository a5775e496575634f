// A grid of CUDA threads on one host thread. Each runs until it has to wait for others, so whatever a missing barrier
// would allow happens in one order or its reverse.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <vector_types.h>

#ifdef __cplusplus
extern "C" {
#endif

// What a kernel's address points to.
typedef struct {
    void (*run)(const void *arguments);
    size_t argument_bytes;
} standin_kernel;

typedef struct {
    uint3 thread, block, blocks;
} standin_indices;
extern standin_indices standin_current;

void standin_run_grid(const standin_kernel *kernel, unsigned blocks, unsigned threads, const void *arguments);

// For the running thread.
void *standin_shared_memory(size_t bytes); // its block's, which starts as NaNs
void standin_sync_block(void);
void standin_sync_warp(void);
uint64_t standin_shuffle_down(uint64_t value, unsigned distance);

#ifdef __cplusplus
}
#endif
