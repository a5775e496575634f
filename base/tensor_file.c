#include "base/tensor_file.h"

#include <stdlib.h>

#include "base/files.h"
#include "base/json.h"
#include "base/numbers.h"

enum { LENGTH_BYTES = 8, LONGEST_HEADER = 16 << 20 };

bool sb_is_stored_float(const sb_stored_tensor *tensor) {
    return sb_word_index(tensor->dtype, (const char *const[]){"F32", "F16", "BF16", NULL}) >= 0;
}

static bool read_shape(const json_t *sizes, sb_shape *shape, double *count) {
    if (!json_is_array(sizes) || json_array_size(sizes) > SB_MAX_RANK)
        return false;
    shape->rank = (int)json_array_size(sizes);
    *count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *size = json_array_get(sizes, (size_t)axis);
        shape->size[axis] = json_integer_value(size);
        if (!json_is_integer(size) || shape->size[axis] < 0)
            return false;
        *count *= (double)shape->size[axis];
    }
    return true;
}

static sb_status add_tensor(sb_tensor_file *file, const char *path, const char *name, json_t *entry, int64_t body) {
    sb_stored_tensor tensor = {.name = sb_arena_copy(&file->arena, name)};
    json_t *sizes;
    json_int_t start, end;
    double count;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &tensor.dtype, "shape", &sizes, "data_offsets", &start,
                    &end) != 0 ||
        !read_shape(sizes, &tensor.shape, &count) || start < 0 || start > end ||
        (sb_is_stored_float(&tensor) && count * (sb_equal(tensor.dtype, "F32") ? 4 : 2) != (double)(end - start)))
        return SB_FAIL(SB_INVALID, "%s is damaged: its entry for %.200s makes no sense", path, name);
    if (end > file->content.length - body)
        return SB_FAIL(SB_INVALID, "%s is cut short, before the end of %.200s; copy or download it again", path, name);
    tensor.dtype = sb_arena_copy(&file->arena, tensor.dtype);
    tensor.bytes = (const uint8_t *)file->content.bytes + body + start;
    file->tensors[file->count++] = tensor;
    return sb_arena_status(&file->arena);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const sb_stored_tensor *)a)->name, ((const sb_stored_tensor *)b)->name);
}

static sb_status list_tensors(sb_tensor_file *file, const char *path, json_t *header, int64_t body) {
    file->tensors = sb_arena_allocate(&file->arena, (int64_t)json_object_size(header), sizeof *file->tensors);
    if (!file->tensors)
        return SB_NO_MEMORY;
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        if (!sb_equal(name, "__metadata__"))
            SB_TRY(add_tensor(file, path, name, entry, body));
    }
    qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, by_name);
    return SB_OK;
}

static const char *guess_content(const char *start) {
    if (sb_starts_with(start, "PK\3\4") || sb_starts_with(start, "\x80\2"))
        return "; it looks like one of torch.save, which safetensors.torch.save_file(torch.load(FILE), NEW) converts";
    return sb_starts_with(start, "version https://git-lfs") ? "; it is a pointer, which 'git lfs pull' replaces"
                                                            : ", or is cut short";
}

sb_status sb_tensor_file_open(const char *path, sb_tensor_file *file) {
    *file = (sb_tensor_file){0};
    if (sb_path_exists(path) && !sb_is_regular_file(path))
        return SB_FAIL(SB_INVALID, "%s is not a regular file", path);
    SB_TRY(sb_read_file(path, SB_LARGEST_TENSOR_FILE, &file->content));
    const char *bytes = sb_text_string(&file->content);
    int64_t room = file->content.length - LENGTH_BYTES;
    uint64_t length = room > 0 ? sb_load_le((const uint8_t *)bytes, LENGTH_BYTES) : 0;
    bool fits = length > 0 && length <= LONGEST_HEADER && (int64_t)length <= room;
    json_t *header = fits ? json_loadb(bytes + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, NULL) : NULL;
    sb_status status = json_is_object(header)
                           ? list_tensors(file, path, header, LENGTH_BYTES + (int64_t)length)
                           : SB_FAIL(SB_INVALID, "%s is not a safetensors file%s", path, guess_content(bytes));
    json_decref(header);
    return status;
}

void sb_tensor_file_close(sb_tensor_file *file) {
    sb_arena_release(&file->arena);
    sb_text_release(&file->content);
    *file = (sb_tensor_file){0};
}

const sb_stored_tensor *sb_tensor_file_find(const sb_tensor_file *file, const char *name) {
    return bsearch(&(sb_stored_tensor){name}, file->tensors, (size_t)file->count, sizeof *file->tensors, by_name);
}

static uint32_t widen_half(uint32_t half) {
    uint32_t sign = (half & 0x8000) << 16, exponent = half >> 10 & 0x1F, fraction = half & 0x3FF;
    if (exponent > 0)
        return sign | (exponent == 0x1F ? 0xFF : exponent + 127 - 15) << 23 | fraction << 13;
    float denormal = (float)fraction * 0x1p-24F;
    uint32_t bits;
    memcpy(&bits, &denormal, sizeof bits);
    return sign | bits;
}

void sb_read_stored_floats(const sb_stored_tensor *tensor, float *values) {
    int64_t count = sb_shape_count(&tensor->shape);
    if (sb_equal(tensor->dtype, "F32")) {
        memcpy(values, tensor->bytes, (size_t)count * sizeof *values);
        return;
    }
    bool is_half = sb_equal(tensor->dtype, "F16");
    for (int64_t i = 0; i < count; i++) {
        uint32_t stored = (uint32_t)sb_load_le(tensor->bytes + 2 * i, 2),
                 bits = is_half ? widen_half(stored) : stored << 16;
        memcpy(&values[i], &bits, sizeof bits);
    }
}
