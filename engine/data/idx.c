// IDX files of unsigned bytes, as MNIST and its relatives come, gzipped or not.
#include <sys/stat.h>
#include <zlib.h>

#include "base/files.h"
#include "base/integers.h"
#include "engine/data/formats.h"

enum { UNSIGNED_BYTES = 8, MOST_COMPRESSION = 1032 /* deflate's limit */, CHUNK_BYTES = 1 << 20, MOST_GIB = 64 };

typedef struct {
    const char *path;
    gzFile stream;
    sb_sha256 sha;
    int64_t position;
    sb_shape shape;
    uint8_t *content;
} idx_file;

// Looks for NAME, NAME.gz, and the spelling with a dot before "idx" that some unpackers give.
static sb_status find_file(sb_arena *arena, const sb_data_config *config, const char *name, const char **path) {
    const char *dash = strstr(name, "-idx");
    const char *spellings[] = {name,
                               dash ? sb_arena_format(arena, "%.*s.%s", (int)(dash - name), name, dash + 1) : name};
    for (int i = 0; i < 4; i++) {
        *path =
            sb_resolve_path(arena, config->path, sb_arena_format(arena, "%s%s", spellings[i / 2], i % 2 ? ".gz" : ""));
        if (sb_path_exists(*path) && !sb_is_folder(*path))
            return sb_arena_status(arena);
    }
    const sb_yaml *format = sb_yaml_get(config->origin, "format");
    return SB_FAIL(SB_INVALID, "the data file %s is missing, with or without .gz%s",
                   sb_resolve_path(arena, config->path, name),
                   format && format->text ? sb_path_advice(config) : "; for photos, set data.format to folder or coco");
}

// Reads up to `count` bytes, and fewer only at the end of the file.
static sb_status read_some(idx_file *file, uint8_t *bytes, int64_t count, int64_t *got) {
    int length = 1;
    for (*got = 0; *got < count && length > 0; *got += sb_max(length, 0))
        length = gzread(file->stream, bytes + *got, (unsigned)sb_min(count - *got, CHUNK_BYTES));
    sb_sha256_add(&file->sha, bytes, (size_t)*got);
    file->position += *got;
    int code;
    gzerror(file->stream, &code);
    if (code == Z_ERRNO)
        return SB_FAIL_ERRNO("cannot read %s", file->path);
    if (code == Z_BUF_ERROR)
        return SB_FAIL(SB_INVALID, "%s is cut short: its gzip stream ends early; fetch it again", file->path);
    if (code == Z_MEM_ERROR)
        return SB_FAIL_MEMORY();
    return code == Z_OK ? SB_OK
                        : SB_FAIL(SB_INVALID, "%s is damaged: its gzip stream is invalid; fetch it again", file->path);
}

// `expected` is the length that the file is known to need.
static sb_status read_exactly(idx_file *file, uint8_t *bytes, int64_t count, int64_t expected) {
    int64_t got;
    SB_TRY(read_some(file, bytes, count, &got));
    if (got < count)
        return SB_FAIL(SB_INVALID, "%s is cut short: it has %lld bytes and needs %lld; fetch it again", file->path,
                       (long long)file->position, (long long)expected);
    return SB_OK;
}

static sb_status read_header(idx_file *file, bool images) {
    uint8_t word[4];
    SB_TRY(read_exactly(file, word, sizeof word, sizeof word));
    if (word[0] != 0 || word[1] != 0 || word[2] < UNSIGNED_BYTES)
        return SB_FAIL(SB_INVALID, "%s is not an IDX file", file->path);
    if (word[2] != UNSIGNED_BYTES)
        return SB_FAIL(SB_INVALID, "%s has IDX type 0x%02x; only unsigned bytes (0x08) are read", file->path, word[2]);
    file->shape.rank = word[3];
    if (images ? file->shape.rank != 3 && file->shape.rank != 4 : file->shape.rank != 1)
        return SB_FAIL(SB_INVALID, "%s has %d dimension%s, but %s", file->path, word[3], word[3] == 1 ? "" : "s",
                       images ? "images have 3, or 4 with channels last" : "labels have 1");

    double bytes = 1;
    for (int axis = 0; axis < file->shape.rank; axis++) {
        SB_TRY(read_exactly(file, word, sizeof word, (int64_t)sizeof word * (file->shape.rank + 1)));
        file->shape.size[axis] = (int64_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
        bytes *= (double)file->shape.size[axis];
    }
    if (bytes == 0 || file->shape.size[0] > INT32_MAX)
        return SB_FAIL(SB_INVALID, "%s has the shape %s, which cannot be trained on", file->path,
                       sb_shape_format(&file->shape).text);
    // Before memory is taken on the header's word.
    struct stat status;
    if (stat(file->path, &status) == 0 &&
        bytes > (double)status.st_size * (gzdirect(file->stream) ? 1 : MOST_COMPRESSION))
        return SB_FAIL(SB_INVALID,
                       "%s is cut short: it has %lld bytes, too few for the shape %s in its header; fetch it again",
                       file->path, (long long)status.st_size, sb_shape_format(&file->shape).text);
    const int64_t *size = file->shape.size;
    if (bytes > MOST_GIB * 0x1p30)
        return SB_FAIL(SB_INVALID, "%s has the shape %s, which is larger than the limit of %d GiB", file->path,
                       sb_shape_format(&file->shape).text, MOST_GIB);
    if (images &&
        (size[1] > SB_MOST_IMAGE_SIDE || size[2] > SB_MOST_IMAGE_SIDE || size[1] * size[2] > SB_MOST_IMAGE_PIXELS))
        return SB_FAIL(SB_INVALID, "%s has images of %lld x %lld pixels; the limit is %d a side and %d in all",
                       file->path, (long long)size[2], (long long)size[1], SB_MOST_IMAGE_SIDE, SB_MOST_IMAGE_PIXELS);
    return SB_OK;
}

// The header of a gzipped file may claim a thousand times what is there, so memory is taken as the content comes.
static sb_status read_values(idx_file *file) {
    enum { FIRST_BYTES = 64 << 20, GROWTH = 8 };
    int64_t total = sb_shape_count(&file->shape), end = file->position + total, divisor = 1;
    while (!gzdirect(file->stream) && total / divisor > FIRST_BYTES)
        divisor *= GROWTH;
    for (int64_t capacity = 0; divisor > 0; divisor /= GROWTH) {
        int64_t done = capacity;
        if (!sb_reserve(&file->content, &capacity, total / divisor, 1))
            return SB_NO_MEMORY;
        SB_TRY(read_exactly(file, file->content + done, total / divisor - done, end));
    }
    return SB_OK;
}

static sb_status read_content(idx_file *file, bool images) {
    SB_TRY(read_header(file, images));
    SB_TRY(read_values(file));
    uint8_t extra;
    int64_t got; // reading on also makes zlib check its CRC
    SB_TRY(read_some(file, &extra, 1, &got));
    if (got > 0)
        return SB_FAIL(SB_INVALID, "%s is longer than the shape %s in its header", file->path,
                       sb_shape_format(&file->shape).text);
    return SB_OK;
}

static sb_status digest_as_stored(sb_dataset *dataset, const char *path, const char **hex) {
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return SB_FAIL_ERRNO("cannot open %s", path);
    sb_sha256 sha = sb_sha256_start();
    uint8_t chunk[65536];
    for (size_t length; (length = fread(chunk, 1, sizeof chunk, stream)) > 0;)
        sb_sha256_add(&sha, chunk, length);
    sb_status status = sb_dataset_keep_digest(dataset, &sha, hex);
    if (ferror(stream))
        status = SB_FAIL_ERRNO("cannot read %s", path);
    fclose(stream);
    return status;
}

static sb_status load_file(sb_dataset *dataset, sb_data_split split, sb_data_content content, idx_file *file) {
    const sb_data_config *config = dataset->stored[split].config;
    sb_data_record *record = &dataset->stored[split].records[content];
    SB_TRY(find_file(&dataset->arena, config, config->files[split][content], &file->path));
    if (!sb_is_regular_file(file->path)) // it is read twice
        return SB_FAIL(SB_INVALID, "%s is a pipe, a device or a broken link, and must be a file", file->path);
    file->stream = gzopen(file->path, "rbe");
    if (!file->stream)
        return SB_FAIL_ERRNO("cannot open %s", file->path);
    gzbuffer(file->stream, CHUNK_BYTES);
    file->sha = sb_sha256_start();
    sb_status status = read_content(file, content == SB_IMAGES);
    gzclose(file->stream);
    sb_status digested = sb_dataset_keep_digest(dataset, &file->sha, &record->sha256);
    SB_TRY(status);
    SB_TRY(digested);
    record->path = file->path;
    return digest_as_stored(dataset, file->path, &record->file_sha256);
}

static uint64_t sum_of_hashes(const sb_source *source, int64_t size) {
    uint64_t sum = 0;
    for (int64_t sample = 0; sample < source->count; sample++) {
        uint64_t hash = sb_hash_append((uint64_t)size, (uint64_t)source->labels[sample]);
        for (int64_t at = 0; at < size; at += 8) {
            uint64_t word = 0;
            memcpy(&word, source->pixels + sample * size + at, (size_t)sb_min(8, size - at));
            hash = sb_hash_mix(hash ^ word);
        }
        sum += hash;
    }
    return sum;
}

static sb_status load_split(sb_dataset *dataset, sb_data_split split, idx_file *images, idx_file *labels) {
    SB_TRY(load_file(dataset, split, SB_IMAGES, images));
    SB_TRY(load_file(dataset, split, SB_LABELS, labels));
    const int64_t *size = images->shape.size;
    if (size[0] != labels->shape.size[0])
        return SB_FAIL(SB_INVALID, "%s has %lld images, but %s has %lld labels", images->path, (long long)size[0],
                       labels->path, (long long)labels->shape.size[0]);
    sb_shape sample = SB_SHAPE(size[1], size[2], images->shape.rank == 4 ? size[3] : 1);
    if (split != SB_TRAIN_SPLIT && !sb_shape_equal(&sample, &dataset->sample))
        return SB_FAIL(SB_INVALID, "the images of %s are %s, but those for training are %s", images->path,
                       sb_shape_format(&sample).text, sb_shape_format(&dataset->sample).text);
    dataset->sample = sample;

    sb_source *source = &dataset->stored[split];
    source->count = size[0];
    source->common_extent = (sb_extent){size[1], size[2]};
    source->labels = sb_arena_allocate(&dataset->arena, source->count, sizeof(int32_t));
    if (!source->labels)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < source->count; i++) {
        source->labels[i] = labels->content[i];
        dataset->classes = sb_max(dataset->classes, source->labels[i] + 1);
    }
    return SB_OK;
}

sb_status sb_load_idx(const sb_data_config *config, sb_dataset *dataset) {
    SB_TRY(sb_check_data_path(config, "the IDX files"));
    for (sb_data_split split = SB_TRAIN_SPLIT; split <= SB_TEST_SPLIT; split++) {
        sb_source *source = &dataset->stored[split];
        idx_file images = {0}, labels = {0};
        sb_status status = load_split(dataset, split, &images, &labels);
        source->pixels = images.content;
        sb_free(labels.content);
        SB_TRY(status);
        sb_keep_unordered_digest(dataset, source, sum_of_hashes(source, sb_shape_count(&dataset->sample)));
    }
    return SB_OK;
}
