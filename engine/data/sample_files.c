// Sources whose samples are image files. Each is read at the start for its size and digest, and again whenever a batch
// needs it; no pixels are kept in between.
#include "base/input.h"
#include "base/integers.h"
#include "base/isa.h"
#include "base/numbers.h"
#include "base/pool.h"
#include "engine/data/formats.h"
#include "engine/data/layout.h"
#include "engine/data/view.h"

enum { LARGEST_FILE = 1 << 30, START_BYTES = 4 << 20, MOST_READERS = 64, MANY_FILES = 10000 };

static const char name_mark[] = "; its file is ";

static sb_status name_file(sb_status status, const char *path) {
    const char *advice = status == SB_INVALID ? "; replace it, or take it out of the data" : "";
    return status == SB_OK ? SB_OK : SB_FAIL(status, "%s: %s%s", path, sb_last_error(), advice);
}

static sb_status read_input(sb_input *input, sb_text *content) {
    SB_TRY(sb_input_check_size(input, LARGEST_FILE));
    if (input->size > START_BYTES) {
        SB_TRY(sb_input_read_start(input, START_BYTES, content));
        SB_TRY(name_file(sb_image_check_start(content->bytes, content->length), input->path));
    }
    return sb_input_read_rest(input, LARGEST_FILE, content);
}

static sb_status read_file(const char *path, sb_text *content, sb_digest *digest) {
    sb_input input;
    sb_status status = sb_input_open(path, &input);
    if (status == SB_OK)
        status = read_input(&input, content);
    sb_input_close(&input);
    SB_TRY(status);
    *digest = sb_sha256_of(sb_text_string(content), (size_t)content->length);
    return SB_OK;
}

static sb_status decode_file(const sb_source *source, int32_t sample, sb_image *image) {
    const sb_source_file *file = &source->files[sample];
    sb_text content = {0};
    sb_digest digest;
    sb_status status = read_file(file->path, &content, &digest);
    if (status == SB_OK && memcmp(&digest, &file->digest, sizeof digest) != 0)
        status = SB_FAIL(SB_INVALID, "%s has changed since the run started", file->path);
    if (status == SB_OK)
        status = name_file(sb_image_decode(content.bytes, content.length, source->config->channels, image), file->path);
    sb_text_release(&content);
    return status;
}

// A failure goes on record, so a name that must not is moved to the end, where sb_without_file_name cuts it off.
static sb_status read_image(const sb_source *source, int32_t sample, sb_image *image) {
    sb_status status = decode_file(source, sample, image);
    if (status == SB_OK || source->config->record_names)
        return status;
    const char *path = source->files[sample].path, *error = sb_last_error(), *named = strstr(error, path);
    return SB_FAIL(status, "%.*ssample %d of %s%s%s%s", named ? (int)(named - error) : 0, error, sample,
                   source->records[SB_IMAGES].path, named ? named + strlen(path) : " cannot be read", name_mark, path);
}

const char *sb_without_file_name(sb_arena *arena, const char *failure) {
    const char *mark = strstr(failure, name_mark);
    return mark ? sb_arena_format(arena, "%.*s", (int)(mark - failure), failure) : failure;
}

// Only a classifier's resize has no cap on the longer side.
static sb_status check_proportions(const sb_data_config *config, sb_extent stored) {
    if (config->resize.count != 1)
        return SB_OK;
    sb_extent resized = sb_fit_extent(stored, config->resize.value[0], INT64_MAX);
    if (sb_max(resized.rows, resized.columns) <= SB_MOST_IMAGE_SIDE &&
        resized.rows * resized.columns <= SB_MOST_IMAGE_PIXELS)
        return SB_OK;
    return SB_FAIL(SB_INVALID, "at %lld x %lld pixels it is too narrow to be resized to a shorter side of %lld",
                   (long long)stored.columns, (long long)stored.rows, (long long)config->resize.value[0]);
}

static sb_status scan_file(const sb_source *source, int32_t sample) {
    sb_source_file *file = &source->files[sample];
    sb_extent *extent = &source->extents[sample];
    sb_text content = {0};
    sb_status status = read_file(file->path, &content, &file->digest);
    if (status == SB_OK)
        status = name_file(sb_image_measure(sb_text_string(&content), content.length, &extent->rows, &extent->columns),
                           file->path);
    sb_text_release(&content);
    SB_TRY(status);
    return name_file(check_proportions(source->config, *extent), file->path);
}

static sb_status try_decoding(const sb_source *source, int32_t sample) {
    sb_image image = {0};
    sb_status status = decode_file(source, sample, &image);
    sb_image_release(&image);
    return status;
}

// Something that is done to each of some files, on all cores.
typedef struct {
    const char *doing;
    sb_status (*visit)(const sb_source *source, int32_t sample);
    sb_samples samples;
    bool *failed;
} sweep;

static void sweep_task(void *context, int64_t task, int thread) {
    (void)thread;
    const sweep *self = context;
    self->failed[task] = self->visit(self->samples.source, sb_sample_number(&self->samples, task)) != SB_OK;
}

// The first file that failed is tried again on this thread, which gives its error. If that succeeds, the next is first.
static sb_status report_failures(sb_arena *arena, const sweep *self) {
    const sb_source *source = self->samples.source;
    sb_status status = SB_OK;
    sb_tally others = {0};
    for (int64_t i = 0; i < self->samples.count; i++) {
        int32_t sample = sb_sample_number(&self->samples, i);
        if (self->failed[i] && status == SB_OK)
            status = self->visit(source, sample);
        else if (self->failed[i])
            sb_tally_add(&others, source->files[sample].name);
    }
    if (others.count > 0)
        sb_set_error("%s. Nor can %s be read", sb_last_error(), sb_tally_names(arena, &others));
    return status;
}

static sb_status run_sweep(sb_dataset *dataset, sweep self) {
    const sb_source *source = self.samples.source;
    self.failed = sb_arena_allocate(&dataset->arena, self.samples.count, sizeof *self.failed);
    if (!self.failed)
        return SB_NO_MEMORY;
    if (self.samples.count >= MANY_FILES && dataset->listener.notify)
        dataset->listener.notify(dataset->listener.context,
                                 sb_arena_format(&dataset->arena, "%s %lld images in %s", self.doing,
                                                 (long long)self.samples.count, source->records[SB_IMAGES].path));
    sb_pool *pool;
    SB_TRY(sb_pool_create((int)sb_min(sb_max(sb_usable_cores(), source->config->workers), MOST_READERS), &pool));
    sb_pool_run(pool, self.samples.count, sweep_task, &self);
    sb_pool_destroy(pool);
    return report_failures(&dataset->arena, &self);
}

sb_status sb_scan_files(sb_dataset *dataset, sb_source *source) {
    if (source->count > INT32_MAX)
        return SB_FAIL(SB_INVALID, "%s has more than %d images", source->records[SB_IMAGES].path, INT32_MAX);
    source->read = read_image;
    source->extents = sb_arena_allocate(&dataset->arena, source->count, sizeof(sb_extent));
    if (!source->extents)
        return SB_NO_MEMORY;
    return run_sweep(dataset, (sweep){"taking the digests of the", scan_file, {source, source->count}});
}

sb_status sb_try_decoding(sb_dataset *dataset, sb_data_split split) {
    const sb_samples *samples = &dataset->split[split];
    return samples->source->files ? run_sweep(dataset, (sweep){"trying to decode", try_decoding, *samples}) : SB_OK;
}

static sb_digest digest_labels(const sb_source *source, int32_t sample) {
    sb_sha256 sha = sb_sha256_start();
    sb_hash_labels(&sha, source, sample);
    return sb_sha256_finish(&sha);
}

// Names are left out of the digests: a copy with other names in the same order is the same data.
sb_status sb_describe_files(sb_dataset *dataset, sb_source *source) {
    sb_sample_file *list = sb_arena_allocate(&dataset->arena, source->count, sizeof *list);
    if (!list)
        return SB_NO_MEMORY;
    uint64_t sum = (uint64_t)source->truth.class_count;
    for (int32_t i = 0; i < source->count; i++) {
        sb_digest labels = digest_labels(source, i);
        list[i] = (sb_sample_file){source->config->record_names ? source->files[i].name : "",
                                   sb_sample_file_content(&source->files[i].digest), sb_load_le(labels.bytes, 8)};
        sum += sb_hash_append(sb_hash_mix(list[i].content), list[i].labels);
    }
    source->records[SB_IMAGES].files = list;
    sb_keep_unordered_digest(dataset, source, sum);

    sb_sha256 sha = sb_sha256_start();
    for (int32_t i = 0; i < source->count; i++)
        sb_sha256_add(&sha, &source->files[i].digest, sizeof(sb_digest));
    SB_TRY(sb_dataset_keep_digest(dataset, &sha, &source->records[SB_IMAGES].sha256));
    return sb_describe_labels(dataset, source);
}
