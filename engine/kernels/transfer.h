// A backend's memory, whether that is a GPU's or the host's own. Copies keep their place among the launches on the
// backend's queue. Only one from the device waits, and reports the failure of any work before it.
#pragma once

#include "engine/kernels/backend.h"

// What could be taken now; INT64_MAX if the host does not say.
sb_status sb_device_free_bytes(const sb_backend *backend, int64_t *bytes) SB_MUST_USE;
// Aligned to SB_ALIGNMENT, and holding anything.
sb_status sb_device_allocate(const sb_backend *backend, int64_t bytes, void **memory) SB_MUST_USE;
void sb_device_free(const sb_backend *backend, void *memory);
// The host's side may be used again on return.
sb_status sb_device_copy(const sb_backend *backend, void *to, const void *from, int64_t bytes, sb_direction direction)
    SB_MUST_USE;
sb_status sb_device_clear(const sb_backend *backend, void *memory, int64_t bytes) SB_MUST_USE;

// Points the tensor at a copy in the arena.
sb_status sb_copy_tensor(const sb_backend *backend, sb_arena *arena, sb_tensor *tensor) SB_MUST_USE;
// Lets the host read a tensor, if need be by such a copy.
sb_status sb_fetch_tensor(const sb_backend *backend, sb_arena *arena, sb_tensor *tensor) SB_MUST_USE;

// For a caller with no plan, whose tensors are the host's: these allocate, copy there and back, and wait.
// `wish` and `kernel`, which gets the one that ran, may be NULL.
sb_status sb_launch_once(const sb_backend *backend, const sb_launch *launch, const sb_choice *wish, sb_kernel *kernel)
    SB_MUST_USE;
sb_status sb_fingerprint_once(const sb_backend *backend, const sb_tensor *tensor, bool sketched,
                              sb_fingerprint *fingerprint) SB_MUST_USE;
