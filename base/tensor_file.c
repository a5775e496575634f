#include "base/tensor_file.h"

#include <stdlib.h>

#include "base/files.h"
#include "base/input.h"
#include "base/integers.h"
#include "base/json.h"
#include "base/numbers.h"

enum { LENGTH_BYTES = 8, SIGNATURE_BYTES = 32 };

bool sb_is_stored_float(const sb_stored_tensor *tensor) {
    return sb_word_index(tensor->dtype, (const char *const[]){"F32", "F16", "BF16", NULL}) >= 0;
}

static bool read_shape(const json_t *sizes, sb_shape *shape, double *count) {
    if (!json_is_array(sizes) || json_array_size(sizes) > SB_MAX_RANK)
        return false;
    shape->rank = (int)json_array_size(sizes);
    double bound = *count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *size = json_array_get(sizes, (size_t)axis);
        shape->size[axis] = json_integer_value(size);
        if (!json_is_integer(size) || shape->size[axis] < 0)
            return false;
        *count *= (double)shape->size[axis];
        bound *= (double)sb_max(shape->size[axis], 1);
    }
    return bound < 0x1p53; // or the count of an empty tensor could overflow on its way to 0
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

// The header is judged before the rest is read, which may be gigabytes of another format.
static sb_status read_header(sb_input *input, sb_text *content, json_t **header) {
    SB_TRY(sb_input_read_start(input, SIGNATURE_BYTES, content));
    const char *start = sb_text_string(content), *guess = guess_content(start);
    int64_t room = input->size - LENGTH_BYTES;
    uint64_t length = content->length > LENGTH_BYTES ? sb_load_le((const uint8_t *)start, LENGTH_BYTES) : 0;
    if (length > 0 && room > 0 && length <= (uint64_t)room) {
        if (length > SB_LONGEST_HEADER)
            return SB_FAIL(SB_INVALID, "%s has a header larger than the limit of %d MiB", input->path,
                           SB_LONGEST_HEADER >> 20);
        SB_TRY(sb_input_read_start(input, LENGTH_BYTES + (int64_t)length, content));
        const char *text = content->bytes + LENGTH_BYTES;
        int64_t present = sb_min((int64_t)length, content->length - LENGTH_BYTES);
        if (sb_json_check_extent(text, present, SB_MOST_HEADER_VALUES, SB_LONGEST_HEADER) != SB_OK)
            return SB_FAIL(SB_INVALID, "%s: in its header, %s", input->path, sb_last_error());
        SB_TRY(sb_json_read(text, (size_t)present, JSON_REJECT_DUPLICATES, NULL, header));
    }
    return json_is_object(*header) ? SB_OK : SB_FAIL(SB_INVALID, "%s is not a safetensors file%s", input->path, guess);
}

static sb_status read_file(sb_input *input, sb_tensor_file *file, json_t **header) {
    SB_TRY(sb_input_check_size(input, SB_LARGEST_TENSOR_FILE));
    SB_TRY(read_header(input, &file->content, header));
    int64_t body = LENGTH_BYTES + (int64_t)sb_load_le((const uint8_t *)file->content.bytes, LENGTH_BYTES);
    SB_TRY(sb_input_read_rest(input, SB_LARGEST_TENSOR_FILE, &file->content));
    return list_tensors(file, input->path, *header, body);
}

sb_status sb_tensor_file_open(const char *path, sb_tensor_file *file) {
    *file = (sb_tensor_file){0};
    if (sb_path_exists(path) && !sb_is_regular_file(path))
        return SB_FAIL(SB_INVALID, "%s is not a regular file", path);
    sb_input input;
    json_t *header = NULL;
    sb_status status = sb_input_open(path, &input);
    if (status == SB_OK)
        status = read_file(&input, file, &header);
    sb_input_close(&input);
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
