#include "python/native/library.h"

#include <stddef.h>

#include "capture/detail.h"

enum { BYTES_DTYPE = 2 };

uint64_t sb_array_of_layout(const sb_layout *layout, int first_axis, const void *data, sb_array *array) {
    const int64_t *size = layout->axes, *stride = layout->axes + layout->rank;
    sb_array_start(array, data, (sb_encoding)layout->encoding);
    for (int axis = first_axis; axis < layout->rank; axis++)
        sb_array_add_axis(array, size[axis], stride[axis]);
    sb_array_add_axis(array, layout->parts, sb_encoding_bytes(array->encoding));
    return sb_header_hash(layout->dtype, (int)layout->rank - first_axis, size + first_axis);
}

const char *sb_library_error(void) {
    return sb_last_error();
}

int sb_library_keep_at(const char *detail, int64_t step, int64_t tensors_per_step) {
    sb_detail parsed;
    return sb_detail_parse(detail, &parsed) == SB_OK ? (int)sb_detail_at(&parsed, step, tensors_per_step) : -1;
}

sb_fingerprint sb_library_take(const sb_layout *layout, const void *data, int sketched) {
    sb_array array;
    uint64_t header = sb_array_of_layout(layout, 0, data, &array);
    sb_team team = sb_openmp_team(sb_array_count(&array) * sb_encoding_bytes(array.encoding));
    sb_fingerprint_sums sums = sb_array_sums(&array, sketched, sb_isa_best(), &team);
    return sb_fingerprint_from(header, &sums);
}

void sb_library_rows(const sb_layout *layout, const void *data, uint64_t *hashes) {
    sb_array array;
    uint64_t header = sb_array_of_layout(layout, 1, data, &array);
    int64_t stride = sb_array_count(&array) > 0 ? layout->axes[layout->rank] : 0;
    sb_isa isa = sb_isa_best();
    for (int64_t row = 0; row < layout->axes[0]; row++) {
        array.data = stride ? (const char *)data + row * stride : data;
        hashes[row] = sb_hash_append(header, sb_array_sums(&array, false, isa, NULL).values);
    }
}

uint64_t sb_library_hash_bytes(const void *data, int64_t count) {
    sb_array array;
    sb_array_start(&array, data, SB_BITS8);
    sb_array_add_axis(&array, count, 1);
    sb_fingerprint_sums sums = sb_array_sums(&array, false, sb_isa_best(), NULL);
    return sb_hash_append(sb_header_hash(BYTES_DTYPE, 1, &count), sums.values);
}

void sb_library_hash_pieces(const char *data, int64_t piece_bytes, int64_t count, uint64_t *hashes) {
    for (int64_t i = 0; i < count; i++)
        hashes[i] = sb_library_hash_bytes(data + i * piece_bytes, piece_bytes);
}

uint64_t sb_library_hash_append(uint64_t hash, uint64_t item) {
    return sb_hash_append(hash, item);
}
