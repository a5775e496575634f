// A GPU's stand-in, for machines that have none: the CUDA driver and runtime calls that samebits makes, carried out on
// the host. It is stricter than the real thing. Work runs only when somebody waits for it, the host cannot touch device
// memory, and a broken rule ends the process. docs/gpu.md lists the variables that shape it.
//
// This header is for the doubles of the vendor libraries.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

// Of the pretended GPU: 86 for 8.6.
int standin_capability(void);
int standin_multiprocessors(void);

// The whole number in the variable STANDIN_<name>.
long standin_setting(const char *name, long fallback);

// Whether all the bytes lie in one live allocation.
bool standin_is_device_memory(const void *start, size_t bytes);

// Queues work, which later gets a copy of the arguments. Only such work may touch device memory.
void standin_enqueue(cudaStream_t stream, void (*work)(const void *arguments), const void *arguments, size_t bytes);
// For work to call: moves on the clock that events read. Nothing else does, so timings repeat.
void standin_spend(double milliseconds);

// Says which documented rule was broken, and exits with status 99.
__attribute__((noreturn, format(printf, 1, 2))) void standin_violation(const char *format, ...);

#ifdef __cplusplus
}
#endif
