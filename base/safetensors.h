// Writing safetensors files.
#pragma once

#include "base/sha256.h"
#include "base/tensor.h"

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
