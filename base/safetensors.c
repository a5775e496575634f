#include "base/safetensors.h"

#include "base/drafts.h"
#include "base/files.h"
#include "base/input.h"
#include "base/integers.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/tensor_file.h"

#define BEFORE_SEAL "{\"__metadata__\":{\"sha256\":\""

enum { CHUNK_ELEMENTS = 4096, LENGTH_BYTES = 8, SEAL_AT = LENGTH_BYTES + sizeof BEFORE_SEAL - 1, SEAL_DIGITS = 64 };

static json_t *make_metadata(const sb_entries *sealed) {
    json_t *metadata = sealed ? json_pack("{s:s}", "sha256", sb_digest_hex(&(sb_digest){0}).text) : json_object();
    metadata = sb_json_set(metadata, "format", json_string("pt")); // Hugging Face's loaders look for this
    for (int64_t i = 0; sealed && i < sealed->count; i++)
        metadata = sb_json_set(metadata, sealed->items[i].key, sb_json_text(sealed->items[i].value));
    return metadata;
}

static sb_status make_header(const sb_named_tensor *tensors, int count, const sb_entries *sealed, sb_text *header) {
    json_t *entries = json_pack("{s:o}", "__metadata__", make_metadata(sealed));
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

static void write_elements(FILE *stream, const sb_named_tensor *tensors, int count, sb_sha256 *sha) {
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
            sb_sha256_add(sha, elements, bytes);
            if (stream)
                fwrite(elements, 1, bytes, stream);
        }
    }
}

static sb_status write_seal(const sb_draft *draft, const sb_digest *digest) {
    if (fseek(draft->stream, SEAL_AT, SEEK_SET) != 0)
        return SB_FAIL_ERRNO("cannot write %s", draft->path);
    fputs(sb_digest_hex(digest).text, draft->stream);
    return SB_OK;
}

// The digest is of the elements, or if the file is sealed, of all of it.
static sb_status write_file(const char *path, const sb_text *header, const sb_named_tensor *tensors, int count,
                            bool sealed, sb_digest *digest) {
    sb_draft draft;
    SB_TRY(sb_draft_open(&draft, path));
    uint8_t length[LENGTH_BYTES];
    sb_store_le(length, (uint64_t)header->length, LENGTH_BYTES);
    fwrite(length, 1, sizeof length, draft.stream);
    fputs(sb_text_string(header), draft.stream);
    sb_sha256 sha = sb_sha256_start();
    if (sealed) {
        sb_sha256_add(&sha, length, sizeof length);
        sb_sha256_add(&sha, header->bytes, (size_t)header->length);
    }
    write_elements(draft.stream, tensors, count, &sha);
    *digest = sb_sha256_finish(&sha);
    sb_status status = sealed ? write_seal(&draft, digest) : SB_OK;
    if (status == SB_OK)
        return sb_draft_publish(&draft);
    sb_draft_discard(&draft);
    return status;
}

static sb_status save(const char *path, const sb_named_tensor *tensors, int count, const sb_entries *sealed,
                      sb_digest *digest) {
    sb_text header = {0};
    sb_status status = make_header(tensors, count, sealed, &header);
    if (status == SB_OK)
        status = write_file(path, &header, tensors, count, sealed, digest);
    sb_text_release(&header);
    return status;
}

sb_status sb_safetensors_write(const char *path, const sb_named_tensor *tensors, int count, sb_digest *values) {
    if (path)
        return save(path, tensors, count, NULL, values);
    sb_sha256 sha = sb_sha256_start();
    write_elements(NULL, tensors, count, &sha);
    *values = sb_sha256_finish(&sha);
    return SB_OK;
}

sb_status sb_safetensors_seal(const char *path, const sb_named_tensor *tensors, int count, const sb_entries *metadata) {
    return save(path, tensors, count, metadata, &(sb_digest){0});
}

sb_status sb_safetensors_digest(const char *path, sb_digest *values) {
    if (sb_path_exists(path) && !sb_is_regular_file(path))
        return SB_FAIL(SB_INVALID, "%s is not a regular file", path);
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
    *values = sb_sha256_finish(&sha);
    return is_read ? SB_OK : SB_FAIL(SB_INVALID, "cannot read the tensors in %s", path);
}

// A checkpoint has no limit on its size, since it is as large as the training that wrote it.
static sb_status read_sealed(sb_input *input, sb_text *content) {
    SB_TRY(sb_input_read_start(input, SEAL_AT + SEAL_DIGITS, content));
    if (content->length < SEAL_AT + SEAL_DIGITS || !sb_starts_with(content->bytes + LENGTH_BYTES, BEFORE_SEAL))
        return SB_FAIL(SB_INVALID, "it does not begin with its digest");
    return sb_input_read_rest(input, INT64_MAX, content);
}

static sb_status check_seal(sb_text *content) {
    char stated[SEAL_DIGITS];
    memcpy(stated, content->bytes + SEAL_AT, SEAL_DIGITS);
    memset(content->bytes + SEAL_AT, '0', SEAL_DIGITS);
    sb_digest digest = sb_sha256_of(content->bytes, (size_t)content->length);
    if (memcmp(stated, sb_digest_hex(&digest).text, SEAL_DIGITS) != 0)
        return SB_FAIL(SB_INVALID, "its bytes do not match its digest");
    return SB_OK;
}

sb_status sb_sealed_open(const char *path, sb_sealed_file *file) {
    *file = (sb_sealed_file){0};
    if (!sb_is_regular_file(path))
        return SB_FAIL(SB_INVALID, "it is not a regular file");
    sb_input input;
    sb_status status = sb_input_open(path, &input);
    if (status == SB_OK)
        status = read_sealed(&input, &file->content);
    sb_input_close(&input);
    SB_TRY(status);
    SB_TRY(check_seal(&file->content));
    uint64_t length = sb_load_le((const uint8_t *)file->content.bytes, LENGTH_BYTES);
    const char *text = file->content.bytes + LENGTH_BYTES;
    if (length <= (uint64_t)file->content.length - LENGTH_BYTES && length % LENGTH_BYTES == 0 &&
        sb_json_check_extent(text, (int64_t)length, SB_MOST_HEADER_VALUES, SB_LONGEST_HEADER) == SB_OK)
        SB_TRY(sb_json_read(text, length, 0, NULL, &file->header));
    if (!file->header)
        return SB_FAIL(SB_INVALID, "its header cannot be read");
    file->body = LENGTH_BYTES + (int64_t)length;
    return SB_OK;
}

const char *sb_sealed_metadata(const sb_sealed_file *file, const char *key) {
    const char *value = json_string_value(json_object_get(json_object_get(file->header, "__metadata__"), key));
    return value ? value : "";
}

sb_status sb_sealed_tensor(const sb_sealed_file *file, const char *name, sb_shape shape, sb_tensor *tensor) {
    const char *dtype;
    json_t *sizes;
    json_int_t start, end;
    bool fits = json_unpack(json_object_get(file->header, name), "{s:s, s:o, s:[II]}", "dtype", &dtype, "shape", &sizes,
                            "data_offsets", &start, &end) == 0 &&
                sb_equal(dtype, "F32") && json_array_size(sizes) == (size_t)shape.rank && start >= 0 && start <= end &&
                start % SB_ELEMENT_BYTES == 0 && end <= file->content.length - file->body &&
                end - start == sb_shape_count(&shape) * SB_ELEMENT_BYTES;
    for (int axis = 0; fits && axis < shape.rank; axis++)
        fits = json_integer_value(json_array_get(sizes, (size_t)axis)) == shape.size[axis];
    if (!fits)
        return SB_FAIL(SB_INVALID, "it has no %s of shape %s", name, sb_shape_format(&shape).text);
    *tensor = sb_dense(file->content.bytes + file->body + start, SB_F32, shape);
    return SB_OK;
}

void sb_sealed_close(sb_sealed_file *file) {
    json_decref(file->header);
    sb_text_release(&file->content);
}
