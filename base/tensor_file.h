// Reading a safetensors file that anyone may have written. The whole file is held in memory.
#pragma once

#include "base/memory.h"
#include "base/tensor.h"
#include "base/text.h"

#define SB_LARGEST_TENSOR_FILE ((int64_t)16 << 30)
enum { SB_LONGEST_HEADER = 16 << 20, SB_MOST_HEADER_VALUES = 1000000 }; // a tensor takes about ten

typedef struct {
    const char *name, *dtype;
    sb_shape shape;
    const uint8_t *bytes; // checked to be as many as the shape needs, if sb_is_stored_float
} sb_stored_tensor;

// A zeroed one is closed.
typedef struct {
    sb_arena arena;
    sb_text content;
    sb_stored_tensor *tensors; // sorted by name
    int64_t count;
} sb_tensor_file;

// On failure too, the file must be closed.
sb_status sb_tensor_file_open(const char *path, sb_tensor_file *file) SB_MUST_USE;
void sb_tensor_file_close(sb_tensor_file *file);

const sb_stored_tensor *sb_tensor_file_find(const sb_tensor_file *file, const char *name); // NULL if absent
// F32, F16 or BF16, all of which float32 holds exactly.
bool sb_is_stored_float(const sb_stored_tensor *tensor);
void sb_read_stored_floats(const sb_stored_tensor *tensor, float *values);
