// A strided view of memory that someone else owns. The logical order of elements is row-major over the shape; results
// and fingerprints follow that order and never the strides.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SB_MAX_RANK = 6 };

// The values are hashed into fingerprints: add to the end.
typedef enum { SB_F32, SB_I32 } sb_dtype;
enum { SB_ELEMENT_BYTES = 4 };

typedef struct {
    int rank;
    int64_t size[SB_MAX_RANK];
} sb_shape;

#define SB_SHAPE(...) ((sb_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define SB_SCALAR ((sb_shape){0})

typedef struct {
    void *data;
    sb_dtype dtype;
    sb_shape shape;
    int64_t stride[SB_MAX_RANK]; // in elements; 0 repeats a value
} sb_tensor;

typedef struct {
    char text[144];
} sb_shape_text;

const char *sb_dtype_name(sb_dtype dtype);

int64_t sb_shape_count(const sb_shape *shape);
bool sb_shape_equal(const sb_shape *a, const sb_shape *b);
sb_shape_text sb_shape_format(const sb_shape *shape); // "[64,28,28,1]"

sb_tensor sb_dense(void *data, sb_dtype dtype, sb_shape shape);
bool sb_is_dense(const sb_tensor *tensor);
// Axis i of the result is axis order[i] of the tensor.
sb_tensor sb_permute(sb_tensor tensor, const int *order);
// Repeats the tensor along new leading axes and axes of size 1, as NumPy does.
sb_tensor sb_broadcast(sb_tensor tensor, sb_shape shape);

// The elements from the first in memory to the last, gaps included.
int64_t sb_span_of(const sb_tensor *tensor);
// The axes from the largest stride to the smallest.
void sb_memory_order(const sb_tensor *tensor, int axes[SB_MAX_RANK]);
// The offset, in elements, of the element with this logical index.
int64_t sb_offset_of(const sb_tensor *tensor, int64_t index);
// Copies `count` elements in logical order, from index `first`, into dense memory.
void sb_read_elements(const sb_tensor *tensor, int64_t first, int64_t count, void *elements);

// Of dense memory. A double holds either type exactly.
static inline double sb_element_value(const void *elements, sb_dtype dtype, int64_t index) {
    return dtype == SB_F32 ? (double)((const float *)elements)[index] : (double)((const int32_t *)elements)[index];
}
