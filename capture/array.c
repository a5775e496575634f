#include "capture/array.h"

void sb_array_start(sb_array *array, const void *data, sb_encoding encoding) {
    array->data = data;
    array->encoding = encoding;
    array->rank = 1;
    array->size[0] = 1;
    array->stride[0] = sb_encoding_bytes(encoding);
}

void sb_array_add_axis(sb_array *array, int64_t size, int64_t stride) {
    if (size == 1 || array->size[0] == 0)
        return;
    if (size == 0) {
        sb_array_start(array, array->data, array->encoding);
        array->size[0] = 0;
        return;
    }
    int last = array->rank - 1;
    if (array->size[last] == 1 || array->stride[last] == size * stride) {
        array->size[last] *= size;
        array->stride[last] = stride;
    } else if (array->rank < SB_ARRAY_AXES) { // with more, a later axis is bound to be empty
        array->size[array->rank] = size;
        array->stride[array->rank++] = stride;
    }
}

void sb_array_of_tensor(const sb_tensor *tensor, sb_array *array) {
    sb_array_start(array, tensor->data, tensor->dtype == SB_F32 ? SB_FLOAT32 : SB_BITS32);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        sb_array_add_axis(array, tensor->shape.size[axis], tensor->stride[axis] * SB_ELEMENT_BYTES);
}

int64_t sb_array_count(const sb_array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        count *= array->size[axis];
    return count;
}

bool sb_array_is_dense(const sb_array *array) {
    return array->rank == 1 && array->stride[0] == sb_encoding_bytes(array->encoding);
}
