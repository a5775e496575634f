#include "base/tensor.h"

#include <stdio.h>
#include <string.h>

#include "base/integers.h"

const char *sb_dtype_name(sb_dtype dtype) {
    return dtype == SB_F32 ? "float32" : "int32";
}

int64_t sb_shape_count(const sb_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->size[axis];
    return count;
}

bool sb_shape_equal(const sb_shape *a, const sb_shape *b) {
    return a->rank == b->rank && memcmp(a->size, b->size, (size_t)a->rank * sizeof a->size[0]) == 0;
}

sb_shape_text sb_shape_format(const sb_shape *shape) {
    sb_shape_text out = {"[]"};
    size_t used = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%lld%c", (long long)shape->size[axis],
                                 axis + 1 < shape->rank ? ',' : ']');
    return out;
}

sb_tensor sb_dense(void *data, sb_dtype dtype, sb_shape shape) {
    sb_tensor tensor = {.data = data, .dtype = dtype, .shape = shape};
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        tensor.stride[axis] = stride;
        stride *= shape.size[axis];
    }
    return tensor;
}

bool sb_is_dense(const sb_tensor *tensor) {
    int64_t stride = 1;
    for (int axis = tensor->shape.rank - 1; axis >= 0; axis--) {
        if (tensor->shape.size[axis] != 1 && tensor->stride[axis] != stride)
            return false;
        stride *= tensor->shape.size[axis];
    }
    return true;
}

sb_tensor sb_permute(sb_tensor tensor, const int *order) {
    sb_tensor permuted = tensor;
    for (int axis = 0; axis < tensor.shape.rank; axis++) {
        permuted.shape.size[axis] = tensor.shape.size[order[axis]];
        permuted.stride[axis] = tensor.stride[order[axis]];
    }
    return permuted;
}

sb_tensor sb_broadcast(sb_tensor tensor, sb_shape shape) {
    sb_tensor wide = {.data = tensor.data, .dtype = tensor.dtype, .shape = shape};
    for (int from = tensor.shape.rank - 1, to = shape.rank - 1; from >= 0 && to >= 0; from--, to--) {
        if (tensor.shape.size[from] == 1)
            continue;
        wide.shape.size[to] = tensor.shape.size[from]; // a size that does not fit stays, for the launch check to find
        wide.stride[to] = tensor.stride[from];
    }
    return wide;
}

int64_t sb_span_of(const sb_tensor *tensor) {
    int64_t span = 1;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        span += (tensor->shape.size[axis] - 1) * tensor->stride[axis];
    return span;
}

void sb_memory_order(const sb_tensor *tensor, int axes[SB_MAX_RANK]) {
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        int at = axis;
        for (; at > 0 && tensor->stride[axes[at - 1]] < tensor->stride[axis]; at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
}

int64_t sb_offset_of(const sb_tensor *tensor, int64_t index) {
    int64_t offset = 0;
    for (int axis = tensor->shape.rank - 1; axis >= 0 && index > 0; axis--) {
        offset += index % tensor->shape.size[axis] * tensor->stride[axis];
        index /= tensor->shape.size[axis];
    }
    return offset;
}

void sb_read_elements(const sb_tensor *tensor, int64_t first, int64_t count, void *elements) {
    int last = tensor->shape.rank - 1;
    int64_t width = last < 0 ? 1 : tensor->shape.size[last], stride = last < 0 ? 0 : tensor->stride[last];
    for (char *to = elements; count > 0;) {
        const char *from = (const char *)tensor->data + sb_offset_of(tensor, first) * SB_ELEMENT_BYTES;
        int64_t run = sb_min(count, width - first % width);
        for (int64_t i = 0; i < run; i++, to += SB_ELEMENT_BYTES)
            memcpy(to, from + i * stride * SB_ELEMENT_BYTES, SB_ELEMENT_BYTES);
        first += run;
        count -= run;
    }
}
