// A backend carries out launches. Choosing a kernel is apart from running it, so that a caller can plan all memory and
// record every choice before the first step. A backend serves one thread at a time.
#pragma once

#include "base/entries.h"
#include "capture/fingerprint.h"
#include "engine/kernels/launch.h"

typedef struct sb_backend sb_backend;

typedef struct {
    void *workspace; // the caller's, aligned to SB_ALIGNMENT; its content does not matter
    void *stream;    // the device's queue to work on; NULL on the CPU, where the work is done on return
} sb_call;

typedef struct {
    sb_status (*run)(const sb_backend *backend, const sb_launch *launch, sb_call call);
    int64_t workspace_bytes;
    const char *name; // goes on record; lives as long as the backend
} sb_kernel;

struct sb_backend {
    // The launch has passed sb_launch_check. Only its addresses, constants and draws may change before it is run.
    sb_kernel (*choose)(const sb_backend *backend, const sb_launch *launch);
    sb_fingerprint (*fingerprint)(const sb_backend *backend, const sb_tensor *tensor, bool sketched);
    void (*describe)(const sb_backend *backend, sb_arena *arena, sb_entries *environment);
    void (*destroy)(sb_backend *backend);
};

// Plain loops on one thread: the executable statement of the numerics, which every exact kernel equals bit for bit.
sb_status sb_reference_backend(sb_backend **backend) SB_MUST_USE;
// The tuned exact kernels.
sb_status sb_cpu_backend(sb_isa isa, int threads, sb_backend **backend) SB_MUST_USE;
// The same, but with products and convolutions by OpenBLAS, which is loaded now.
sb_status sb_openblas_backend(sb_isa isa, int threads, sb_backend **backend) SB_MUST_USE;

void sb_backend_destroy(sb_backend *backend);

// Checks, chooses, allocates and runs, for a caller with no plan.
sb_status sb_launch_once(const sb_backend *backend, const sb_launch *launch) SB_MUST_USE;
