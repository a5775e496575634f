// The entry points of libsamebits.so, which python/samebits/_native.py declares again for ctypes. The caller owns all
// memory, and vouches that it is there. Any thread may call them, also after a fork.
#pragma once

#include "capture/fingerprint.h"

#define SB_ENTRY __attribute__((visibility("default")))

// All that a fingerprint needs of a tensor but its address. Python packs one for each dtype, shape and strides.
typedef struct {
    uint64_t dtype; // its number in the hash
    int64_t encoding;
    int64_t parts; // of an element: 2 for a complex number
    int64_t rank;
    int64_t axes[]; // the sizes, then the strides in bytes
} sb_layout;

// Of the tensor, or from `first_axis` 1, of one index of its leading axis. Returns the hash of the dtype and shape.
uint64_t sb_array_of_layout(const sb_layout *layout, int first_axis, const void *data, sb_array *array);

SB_ENTRY const char *sb_library_error(void);
// An sb_keep, or -1 with the error set.
SB_ENTRY int sb_library_keep_at(const char *detail, int64_t step, int64_t tensors_per_step);

SB_ENTRY sb_fingerprint sb_library_take(const sb_layout *layout, const void *data, int sketched);
// The hash for each index of the leading axis.
SB_ENTRY void sb_library_rows(const sb_layout *layout, const void *data, uint64_t *hashes);
SB_ENTRY uint64_t sb_library_hash_bytes(const void *data, int64_t count);
SB_ENTRY uint64_t sb_library_hash_append(uint64_t hash, uint64_t item);
