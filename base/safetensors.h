// Writing safetensors files, and reading those that were sealed.
#pragma once

#include "base/entries.h"
#include "base/sha256.h"
#include "base/tensor.h"
#include "base/text.h"

typedef struct {
    const char *name;
    sb_tensor tensor;
    const double *float64; // if set, the elements, dense, of a tensor that gives only their shape
} sb_named_tensor;

// Writes the tensors in logical order, whatever their strides; the file appears whole or not at all. `values` gets the
// digest of the elements alone, so that names cannot change it. With a NULL path, only the digest is taken.
sb_status sb_safetensors_write(const char *path, const sb_named_tensor *tensors, int count, sb_digest *values)
    SB_MUST_USE;
// That digest, of a file that was written so.
sb_status sb_safetensors_digest(const char *path, sb_digest *values) SB_MUST_USE;

// A sealed file's metadata begins with "sha256": the digest of the whole file, taken with those 64 digits as '0'.
sb_status sb_safetensors_seal(const char *path, const sb_named_tensor *tensors, int count, const sb_entries *metadata)
    SB_MUST_USE;

typedef struct {
    sb_text content;
    struct json_t *header;
    int64_t body; // where the elements start
} sb_sealed_file;

// SB_INVALID if any byte is not as it was written. On failure too, the file must be closed.
sb_status sb_sealed_open(const char *path, sb_sealed_file *file) SB_MUST_USE;
const char *sb_sealed_metadata(const sb_sealed_file *file, const char *key); // "" if absent
// The float32 tensor of that name, which must have that shape. It lives in the file.
sb_status sb_sealed_tensor(const sb_sealed_file *file, const char *name, sb_shape shape, sb_tensor *tensor) SB_MUST_USE;
void sb_sealed_close(sb_sealed_file *file);
