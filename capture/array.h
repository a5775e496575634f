// The elements of a tensor of any library, as a fingerprint reads them: of any dtype, rank and strides. Someone else
// owns the memory. The shape is not kept, only the order in which it visits the elements.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/inline.h"
#include "base/tensor.h"

// How an element is read; many dtypes share one. python/samebits/_layouts.py has the same numbers.
typedef enum { SB_BITS8, SB_BITS16, SB_BITS32, SB_BITS64, SB_FLOAT16, SB_BFLOAT16, SB_FLOAT32, SB_FLOAT64 } sb_encoding;

SB_INLINE bool sb_is_floating(sb_encoding encoding) {
    return encoding >= SB_FLOAT16;
}

SB_INLINE int sb_encoding_bytes(sb_encoding encoding) {
    if (encoding == SB_BITS64 || encoding == SB_FLOAT64)
        return 8;
    return encoding == SB_BITS32 || encoding == SB_FLOAT32 ? 4 : encoding == SB_BITS8 ? 1 : 2;
}

// Enough for any tensor whose elements can be counted, because axes of size 1 are left out.
enum { SB_ARRAY_AXES = 64 };

typedef struct {
    const char *data;
    sb_encoding encoding;
    int rank;                                           // at least 1
    int64_t size[SB_ARRAY_AXES], stride[SB_ARRAY_AXES]; // strides are in bytes, and may be negative
} sb_array;

// Starts as a single element. Axes are added from the outermost, and merge with the one before where they can.
void sb_array_start(sb_array *array, const void *data, sb_encoding encoding);
void sb_array_add_axis(sb_array *array, int64_t size, int64_t stride);
void sb_array_of_tensor(const sb_tensor *tensor, sb_array *array);

int64_t sb_array_count(const sb_array *array);
bool sb_array_is_dense(const sb_array *array);
