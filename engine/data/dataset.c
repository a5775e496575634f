#include "base/anonymous.h"
#include "base/files.h"
#include "base/integers.h"
#include "base/numbers.h"
#include "engine/data/formats.h"
#include "engine/data/view.h"

sb_status sb_dataset_keep_digest(sb_dataset *dataset, sb_sha256 *sha, const char **hex) {
    sb_digest digest = sb_sha256_finish(sha);
    *hex = sb_arena_copy(&dataset->arena, sb_digest_hex(&digest).text);
    return sb_arena_status(&dataset->arena);
}

void sb_hash_labels(sb_sha256 *sha, const sb_source *source, int32_t sample) {
    if (source->labels) {
        sb_sha256_add_integer(sha, (uint64_t)source->labels[sample]);
        return;
    }
    const sb_coco_image *image = &source->truth.images[sample];
    sb_sha256_add_integer(sha, (uint64_t)image->box_count);
    for (int64_t i = 0; i < image->box_count; i++) {
        const sb_coco_box *box = &image->boxes[i];
        const double values[] = {box->x,    box->y,     box->width, box->height,
                                 box->area, box->label, box->crowd, box->has_id_0};
        for (int j = 0; j < SB_COUNT(values); j++)
            sb_sha256_add_integer(sha, sb_double_bits(values[j]));
    }
}

sb_status sb_describe_labels(sb_dataset *dataset, sb_source *source) {
    sb_sha256 sha = sb_sha256_start();
    if (!source->labels) // a class with no boxes shapes the model too
        sb_sha256_add_integer(&sha, (uint64_t)source->truth.class_count);
    for (int32_t i = 0; i < source->count; i++)
        sb_hash_labels(&sha, source, i);
    return sb_dataset_keep_digest(dataset, &sha, &source->records[SB_LABELS].sha256);
}

void sb_keep_unordered_digest(sb_dataset *dataset, sb_source *source, uint64_t sum) {
    source->records[SB_IMAGES].unordered = source->records[SB_LABELS].unordered =
        sb_arena_format(&dataset->arena, "%016llx", (unsigned long long)sum);
}

const char *sb_path_advice(const sb_data_config *config) {
    return config->is_recorded ? "; give the folder that holds the run's data with --set data.path=FOLDER" : "";
}

sb_status sb_check_data_path(const sb_data_config *config, const char *contents) {
    if (sb_is_folder(config->path))
        return SB_OK;
    if (config->is_recorded)
        return SB_FAIL_AT_DATA(config, "path", "%s is not a folder%s", config->path, sb_path_advice(config));
    return SB_FAIL_AT_DATA(config, "path", "%s is not a folder; point it at %s, or use --set data.format=shapes",
                           config->path, contents);
}

static sb_status check_by_channel(const sb_data_config *config, const char *key, const sb_reals *values,
                                  int64_t channels) {
    if (values->count == 1 || values->count == channels)
        return SB_OK;
    bool is_implied = !sb_yaml_get(config->origin, key + strlen("data."));
    key = is_implied ? "data.normalize" : key;
    return SB_FAIL_AT(sb_schema_place(config->origin, key + strlen("data.")), key,
                      "has %d numbers, but the images have %lld channel%s", values->count, (long long)channels,
                      channels == 1 ? "" : "s");
}

static void describe_detection(const sb_data_config *config, sb_dataset *dataset) {
    const sb_coco *truth = &dataset->stored[SB_TRAIN_SPLIT].truth;
    int64_t side = sb_round_up(config->size[0], SB_CANVAS_MULTIPLE);
    dataset->sample = SB_SHAPE(side, side, config->channels);
    dataset->most_boxes = 1;
    for (const sb_coco_image *image = truth->images; image < truth->images + truth->image_count; image++) {
        int64_t targets = 0;
        for (int64_t i = 0; i < image->box_count; i++)
            targets += sb_is_target(image, &image->boxes[i]);
        dataset->most_boxes = sb_max(dataset->most_boxes, targets);
    }
}

static sb_status record_classes(sb_dataset *dataset) {
    sb_text lines = {0};
    for (int64_t i = 0; dataset->class_names && i < dataset->classes; i++) {
        sb_text_append(&lines, "\n", i > 0);
        sb_text_append_printable(&lines, dataset->class_names[i]);
    }
    dataset->stored[SB_TRAIN_SPLIT].records[SB_LABELS].classes = sb_arena_copy(&dataset->arena, sb_text_string(&lines));
    sb_status status = sb_text_status(&lines);
    sb_text_release(&lines);
    return status;
}

static void add_record(sb_dataset *dataset, sb_data_split split, const char *what, int64_t samples,
                       sb_data_record record) {
    record.name = sb_arena_format(&dataset->arena, "%s_%s", sb_split_names[split], what);
    record.split = sb_split_names[split];
    record.samples = samples;
    record.path = record.path ? sb_anonymous_path(&dataset->arena, record.path) : "";
    record.file_sha256 = record.file_sha256 ? record.file_sha256 : "";
    dataset->records[dataset->record_count++] = record;
}

// Of which training samples they are.
static sb_status record_held_out(sb_dataset *dataset, sb_data_split split) {
    const sb_samples *samples = &dataset->split[split];
    sb_data_record record = {.unordered = ""};
    sb_sha256 sha = sb_sha256_start();
    for (int64_t i = 0; i < samples->count; i++)
        sb_sha256_add_integer(&sha, (uint64_t)samples->numbers[i]);
    SB_TRY(sb_dataset_keep_digest(dataset, &sha, &record.sha256));
    add_record(dataset, split, "split", samples->count, record);
    return SB_OK;
}

static sb_status list_records(sb_dataset *dataset) {
    static const char *const contents[SB_CONTENT_COUNT] = {"images", "labels"};
    SB_TRY(record_classes(dataset));
    for (sb_data_split split = 0; split < SB_SPLIT_COUNT; split++) {
        const sb_source *source = &dataset->stored[split];
        for (int i = 0; source->count > 0 && i < SB_CONTENT_COUNT; i++)
            add_record(dataset, split, contents[i], source->count, source->records[i]);
        if (dataset->split[split].source != source)
            SB_TRY(record_held_out(dataset, split));
    }
    return SB_OK;
}

sb_status sb_dataset_load(const sb_data_config *config, uint64_t seed, sb_data_listener listener, sb_dataset *dataset) {
    static sb_status (*const loaders[])(const sb_data_config *, sb_dataset *) = {
        [SB_FORMAT_IDX] = sb_load_idx,
        [SB_FORMAT_SHAPES] = sb_load_shapes,
        [SB_FORMAT_FOLDER] = sb_load_folder,
        [SB_FORMAT_COCO] = sb_load_coco,
    };
    *dataset = (sb_dataset){.listener = listener, .task = config->task};
    for (int split = 0; split < SB_SPLIT_COUNT; split++)
        dataset->stored[split].config = config;
    SB_TRY(loaders[config->format](config, dataset));
    if (config->task == SB_DETECTION)
        describe_detection(config, dataset);
    SB_TRY(check_by_channel(config, "data.mean", &config->mean, dataset->sample.size[2]));
    SB_TRY(check_by_channel(config, "data.std", &config->std, dataset->sample.size[2]));
    SB_TRY(sb_make_splits(config, seed, dataset));
    // Damage in a training file shows within an epoch, but these may be needed only when the training is over.
    SB_TRY(sb_try_decoding(dataset, SB_TEST_SPLIT));
    SB_TRY(sb_try_decoding(dataset, SB_VALIDATION_SPLIT));
    SB_TRY(list_records(dataset));
    return sb_arena_status(&dataset->arena);
}

sb_digest sb_dataset_digest(const sb_dataset *dataset) {
    sb_sha256 sha = sb_sha256_start();
    for (int i = 0; i < dataset->record_count; i++)
        sb_sha256_add_text(&sha, dataset->records[i].sha256);
    return sb_sha256_finish(&sha);
}

void sb_dataset_release(sb_dataset *dataset) {
    for (int split = 0; split < SB_SPLIT_COUNT; split++)
        sb_free(dataset->stored[split].pixels);
    sb_arena_release(&dataset->arena);
}
