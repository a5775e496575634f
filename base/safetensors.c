#include "base/safetensors.h"

#include "base/files.h"
#include "base/integers.h"
#include "base/json.h"
#include "base/numbers.h"

enum { CHUNK_ELEMENTS = 4096 };

static sb_status make_header(const sb_named_tensor *tensors, int count, sb_text *header) {
    // Hugging Face's loaders look for this.
    json_t *entries = json_pack("{s:{s:s}}", "__metadata__", "format", "pt");
    json_int_t start = 0;
    for (int i = 0; i < count; i++) {
        const sb_tensor *tensor = &tensors[i].tensor;
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            shape = sb_json_append(shape, json_integer(tensor->shape.size[axis]));
        bool is_wide = tensors[i].float64;
        json_int_t end = start + sb_shape_count(&tensor->shape) * (is_wide ? (int)sizeof(double) : SB_ELEMENT_BYTES);
        entries = sb_json_set(entries, tensors[i].name,
                              json_pack("{s:s, s:o, s:[I,I]}", "dtype",
                                        is_wide                   ? "F64"
                                        : tensor->dtype == SB_F32 ? "F32"
                                                                  : "I32",
                                        "shape", shape, "data_offsets", start, end));
        start = end;
    }
    SB_TRY(sb_json_write(entries, JSON_COMPACT, header));
    sb_text_format(header, "%*s", (int)(-header->length & 7), ""); // the elements start aligned
    return sb_text_status(header);
}

static sb_status write_elements(FILE *stream, const sb_named_tensor *tensors, int count, sb_digest *values) {
    sb_sha256 sha = sb_sha256_start();
    for (int i = 0; i < count; i++) {
        int64_t total = sb_shape_count(&tensors[i].tensor.shape);
        for (int64_t first = 0; first < total; first += CHUNK_ELEMENTS) {
            uint32_t chunk[CHUNK_ELEMENTS];
            int64_t length = sb_min(CHUNK_ELEMENTS, total - first);
            const double *wide = tensors[i].float64;
            if (!wide)
                sb_read_elements(&tensors[i].tensor, first, length, chunk);
            const void *elements = wide ? (const void *)(wide + first) : chunk;
            size_t bytes = (size_t)length * (wide ? sizeof *wide : SB_ELEMENT_BYTES);
            sb_sha256_add(&sha, elements, bytes);
            if (stream)
                fwrite(elements, 1, bytes, stream);
        }
    }
    return sb_sha256_finish(&sha, values);
}

static sb_status write_file(const char *path, const sb_text *header, const sb_named_tensor *tensors, int count,
                            sb_digest *values) {
    sb_draft draft;
    SB_TRY(sb_draft_open(&draft, path));
    uint8_t length[8];
    sb_store_le(length, (uint64_t)header->length, 8);
    fwrite(length, 1, sizeof length, draft.stream);
    fputs(sb_text_string(header), draft.stream);
    sb_status status = write_elements(draft.stream, tensors, count, values);
    if (status == SB_OK)
        return sb_draft_publish(&draft);
    sb_draft_discard(&draft);
    return status;
}

sb_status sb_safetensors_write(const char *path, const sb_named_tensor *tensors, int count, sb_digest *values) {
    if (!path)
        return write_elements(NULL, tensors, count, values);
    sb_text header = {0};
    sb_status status = make_header(tensors, count, &header);
    if (status == SB_OK)
        status = write_file(path, &header, tensors, count, values);
    sb_text_release(&header);
    return status;
}

sb_status sb_safetensors_digest(const char *path, sb_digest *values) {
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return SB_FAIL_ERRNO("cannot open %s", path);
    uint8_t chunk[1 << 16];
    bool has_header = fread(chunk, 8, 1, stream) == 1 && fseek(stream, (long)sb_load_le(chunk, 4), SEEK_CUR) == 0;
    sb_sha256 sha = sb_sha256_start();
    for (size_t length; has_header && (length = fread(chunk, 1, sizeof chunk, stream)) > 0;)
        sb_sha256_add(&sha, chunk, length);
    bool is_read = has_header && !ferror(stream);
    fclose(stream);
    SB_TRY(sb_sha256_finish(&sha, values));
    return is_read ? SB_OK : SB_FAIL(SB_INVALID, "cannot read the tensors in %s", path);
}
