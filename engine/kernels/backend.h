// A backend carries out launches. Choosing a kernel is apart from running it, so that a caller can plan all memory and
// record every choice before the first step. A backend serves one thread at a time.
#pragma once

#include "base/entries.h"
#include "capture/fingerprint.h"
#include "engine/kernels/launch.h"

typedef struct sb_backend sb_backend;

typedef enum { SB_MODE_EXACT, SB_MODE_VENDOR, SB_MODE_FAST, SB_MODE_COUNT } sb_mode;
extern const char *const sb_mode_names[SB_MODE_COUNT + 1];

// A kernel as a run file has it. The settings are "key=value key=value", enough to choose it again; NULL for none.
typedef struct {
    const char *name, *settings;
} sb_choice;

typedef struct {
    void *workspace;      // the caller's, aligned to SB_ALIGNMENT; its content does not matter
    void *stream;         // the device's queue to work on; NULL on the CPU, where the work is done on return
    const void *prepared; // the kernel's
} sb_call;

// All that it points to lives as long as the backend.
typedef struct {
    sb_status (*run)(const sb_backend *backend, const sb_launch *launch, sb_call call);
    int64_t workspace_bytes;
    sb_choice choice;
    const void *prepared; // whatever choosing worked out that running needs
    const char *remark;   // why it is not the kernel that was wished for, or that the mode implies; or NULL
} sb_kernel;

typedef enum { SB_TO_DEVICE, SB_FROM_DEVICE, SB_ON_DEVICE } sb_direction;

// For a device whose memory the host cannot read. engine/kernels/transfer.h has the calls that serve any backend.
typedef struct {
    sb_status (*allocate)(const sb_backend *backend, int64_t bytes, void **memory);
    void (*release)(const sb_backend *backend, void *memory);
    sb_status (*copy)(const sb_backend *backend, void *to, const void *from, int64_t bytes, sb_direction direction);
    sb_status (*clear)(const sb_backend *backend, void *memory, int64_t bytes);
    sb_status (*free_bytes)(const sb_backend *backend, int64_t *bytes);
} sb_device_memory;

// For a backend on the host that gains by holding work back, as a GPU's queue does. Until `settle`, results may be
// missing and operands must stay as they are. The calls of engine/kernels/transfer.h settle.
typedef struct {
    sb_status (*run)(const sb_backend *backend, const sb_kernel *kernel, const sb_launch *launch, void *workspace);
    sb_status (*fingerprint)(const sb_backend *backend, const sb_tensor *tensor, bool sketched,
                             sb_fingerprint_sums *sums);
    void (*settle)(const sb_backend *backend);
} sb_deferral;

struct sb_backend {
    // The launch has passed sb_launch_check. Only its addresses, constants and draws may change before it is run.
    // `wish` may be NULL; one that cannot be met is no failure.
    sb_status (*choose)(const sb_backend *backend, const sb_launch *launch, const sb_choice *wish, sb_kernel *kernel);
    // Fills in sums that are zero, and lie where the tensor does.
    sb_status (*fingerprint)(const sb_backend *backend, const sb_tensor *tensor, bool sketched,
                             sb_fingerprint_sums *sums, sb_call call);
    void (*describe)(const sb_backend *backend, sb_arena *arena, sb_entries *environment);
    void (*destroy)(sb_backend *backend);

    // These are zero on the CPU.
    int64_t (*fingerprint_workspace_bytes)(const sb_tensor *tensor);
    const sb_device_memory *memory;
    void *stream;              // its own queue, which its copies are on
    const sb_choice *variants; // wishes that select each of its ways to contract; they end with a zeroed one

    const sb_deferral *deferral; // may be NULL
};

// Plain loops on one thread: the executable statement of the numerics, which every exact kernel equals bit for bit.
sb_status sb_reference_backend(sb_backend **backend) SB_MUST_USE;
// The tuned exact kernels.
sb_status sb_cpu_backend(sb_isa isa, int threads, sb_backend **backend) SB_MUST_USE;
// The same, on threads that someone else owns.
sb_status sb_cpu_backend_on(sb_isa isa, sb_team team, sb_backend **backend) SB_MUST_USE;
// The same, but with products and convolutions by OpenBLAS, which is loaded now.
sb_status sb_openblas_backend(sb_isa isa, int threads, sb_backend **backend) SB_MUST_USE;
// On a GPU, by modules that are loaded now. SB_UNSUPPORTED says what this machine or build lacks, and the remedy.
sb_status sb_cuda_backend(int gpu, sb_mode mode, sb_backend **backend) SB_MUST_USE;

void sb_backend_destroy(sb_backend *backend);

// On the backend's own queue.
static inline sb_status sb_kernel_run(const sb_backend *backend, const sb_kernel *kernel, const sb_launch *launch,
                                      void *workspace) {
    return kernel->run(backend, launch, (sb_call){workspace, backend->stream, kernel->prepared});
}

// The same, but it may be held back.
static inline sb_status sb_kernel_submit(const sb_backend *backend, const sb_kernel *kernel, const sb_launch *launch,
                                         void *workspace) {
    return (backend->deferral ? backend->deferral->run : sb_kernel_run)(backend, kernel, launch, workspace);
}

static inline void sb_backend_settle(const sb_backend *backend) {
    if (backend->deferral)
        backend->deferral->settle(backend);
}
