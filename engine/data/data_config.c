#include "engine/data/data_config.h"

#include "base/integers.h"
#include "base/isa.h"
#include "base/text.h"
#include "capture/record.h"

#define AT(member) offsetof(sb_data_config, member)
#define IN_AUGMENT(member) offsetof(sb_augment, member)
// Names are placement: what counts is the digest of what is in the files.
#define NAME_OF(split, content) SB_FIELD_TEXT, AT(files[split][content]), .role = SB_ROLE_PLACEMENT

enum { LONGEST_SIDE = 8192, MOST_DEFAULT_WORKERS = 8 };

const char *const sb_split_names[] = {"train", "test", "validation"};
const char *const sb_augment_names[] = {"flip", "crop", "resized_crop", "resize", NULL};
static const char *const format_names[] = {"idx", "shapes", "folder", "coco", NULL};
static const char *const task_names[] = {"classification", "detection", NULL};

// What is read on the way to an sb_data_config.
typedef struct {
    const char *format, *task;
    sb_yaml *augment, *normalize;
} outline;

static const sb_field common_fields[] = {
    {"shuffle", SB_FIELD_FLAG, AT(shuffle), "true", .role = SB_ROLE_SAMPLES},
    {"drop_last", SB_FIELD_FLAG, AT(drop_last), "false", .role = SB_ROLE_REMAINDER},
    {"validation", SB_FIELD_REAL, AT(validation), "0", .least = 0, .most = 1, .below_most = true,
     .role = SB_ROLE_SAMPLES},
    {"folds", SB_FIELD_INTEGER, AT(folds), "null", .least = 2, .most = INT32_MAX, .role = SB_ROLE_SAMPLES},
    {"fold", SB_FIELD_INTEGER, AT(fold), "0", .least = 0, .most = INT32_MAX, .role = SB_ROLE_SAMPLES},
    {0},
};

static const sb_field idx_fields[] = {
    {"path", SB_FIELD_PATH, AT(path), NULL, .role = SB_ROLE_PLACEMENT},
    {"train_images", NAME_OF(SB_TRAIN_SPLIT, SB_IMAGES), .fallback = "train-images-idx3-ubyte"},
    {"train_labels", NAME_OF(SB_TRAIN_SPLIT, SB_LABELS), .fallback = "train-labels-idx1-ubyte"},
    {"test_images", NAME_OF(SB_TEST_SPLIT, SB_IMAGES), .fallback = "t10k-images-idx3-ubyte"},
    {"test_labels", NAME_OF(SB_TEST_SPLIT, SB_LABELS), .fallback = "t10k-labels-idx1-ubyte"},
    {0},
};

// The path is accepted and not used, so that --set data.format=shapes works on any config.
static const sb_field shapes_fields[] = {
    {"path", SB_FIELD_PATH, AT(path), "null", .role = SB_ROLE_PLACEMENT},
    {"samples", SB_FIELD_INTEGER, AT(samples), "8192", .least = 1, .most = 1 << 24},
    {"test_samples", SB_FIELD_INTEGER, AT(test_samples), "1024", .least = 1, .most = 1 << 24, .role = SB_ROLE_IDLE},
    {"size", SB_FIELD_INTEGER, AT(size), "28", .least = 8, .most = 1024},
    {"channels", SB_FIELD_INTEGER, AT(channels), "1", .least = 1, .most = SB_MAX_REALS},
    {0},
};

static const sb_field shapes_detection_fields[] = {
    {"path", SB_FIELD_PATH, AT(path), "null", .role = SB_ROLE_PLACEMENT},
    {"samples", SB_FIELD_INTEGER, AT(samples), "1024", .least = 1, .most = 1 << 20},
    {"test_samples", SB_FIELD_INTEGER, AT(test_samples), "128", .least = 1, .most = 1 << 20, .role = SB_ROLE_IDLE},
    {"size", SB_FIELD_INTEGER, AT(size), "64", .least = 16, .most = 1024},
    {"max_size", SB_FIELD_INTEGER, AT(max_size), "1333", .least = 1, .most = LONGEST_SIDE},
    {"channels", SB_FIELD_INTEGER, AT(channels), "3", .least = 1, .most = SB_MAX_REALS},
    {0},
};

static const sb_field photo_fields[] = {
    {"test", SB_FIELD_REAL, AT(test), "null", .least = 0, .most = 1, .above_least = true, .below_most = true,
     .role = SB_ROLE_SAMPLES},
    {"channels", SB_FIELD_INTEGER, AT(channels), "3", .least = 1, .most = 3},
    {"record_names", SB_FIELD_FLAG, AT(record_names), "true", .role = SB_ROLE_PLACEMENT},
    {0},
};

static const sb_field folder_fields[] = {
    {"path", SB_FIELD_PATH, AT(path), NULL, .role = SB_ROLE_PLACEMENT},
    {"train_folder", NAME_OF(SB_TRAIN_SPLIT, SB_IMAGES), .fallback = SB_FIND_IT},
    {"validation_folder", NAME_OF(SB_VALIDATION_SPLIT, SB_IMAGES), .fallback = SB_FIND_IT},
    {"test_folder", NAME_OF(SB_TEST_SPLIT, SB_IMAGES), .fallback = SB_FIND_IT},
    {"size", SB_FIELD_PAIR, AT(size), "224", .least = 1, .most = LONGEST_SIDE},
    {"resize", SB_FIELD_INTEGERS, AT(resize), "null", .least = 1, .most = LONGEST_SIDE},
    {0},
};

static const sb_field coco_fields[] = {
    {"path", SB_FIELD_PATH, AT(path), NULL, .role = SB_ROLE_PLACEMENT},
    {"train_annotations", NAME_OF(SB_TRAIN_SPLIT, SB_LABELS), .fallback = SB_FIND_IT},
    {"train_images", NAME_OF(SB_TRAIN_SPLIT, SB_IMAGES), .fallback = SB_FIND_IT},
    {"validation_annotations", NAME_OF(SB_VALIDATION_SPLIT, SB_LABELS), .fallback = SB_FIND_IT},
    {"validation_images", NAME_OF(SB_VALIDATION_SPLIT, SB_IMAGES), .fallback = SB_FIND_IT},
    {"test_annotations", NAME_OF(SB_TEST_SPLIT, SB_LABELS), .fallback = SB_FIND_IT},
    {"test_images", NAME_OF(SB_TEST_SPLIT, SB_IMAGES), .fallback = SB_FIND_IT},
    {"size", SB_FIELD_INTEGER, AT(size), "800", .least = 1, .most = LONGEST_SIDE},
    {"max_size", SB_FIELD_INTEGER, AT(max_size), "1333", .least = 1, .most = LONGEST_SIDE},
    {0},
};

// By format and task; NULL where the format cannot serve it.
static const sb_field *const format_fields[][2] = {
    [SB_FORMAT_IDX] = {idx_fields},
    [SB_FORMAT_SHAPES] = {shapes_fields, shapes_detection_fields},
    [SB_FORMAT_FOLDER] = {folder_fields},
    [SB_FORMAT_COCO] = {NULL, coco_fields},
};

static const sb_field augment_fields[SB_AUGMENT_COUNT][3] = {
    [SB_AUGMENT_FLIP] = {{"p", SB_FIELD_REAL, IN_AUGMENT(p), "0.5", .least = 0, .most = 1}},
    [SB_AUGMENT_CROP] = {{"padding", SB_FIELD_INTEGER, IN_AUGMENT(padding), NULL, .least = 0, .most = 1024}},
    [SB_AUGMENT_RESIZED_CROP] = {{"scale", SB_FIELD_REALS, IN_AUGMENT(scale), "[0.08, 1]", .least = 0, .most = 100},
                                 {"ratio", SB_FIELD_REALS, IN_AUGMENT(ratio), "[0.75, 1.3333333333333333]",
                                  .least = 0.01, .most = 100}},
    [SB_AUGMENT_RESIZE] = {{"sizes", SB_FIELD_INTEGERS, IN_AUGMENT(sizes), NULL, .least = 1, .most = LONGEST_SIDE}},
};

const char *sb_augment_short_key(const char *name) {
    int kind = sb_word_index(name, sb_augment_names);
    return kind < 0 ? NULL : augment_fields[kind][0].key;
}

const sb_augment *sb_find_augment(const sb_data_config *config, sb_augment_kind kind) {
    for (int i = 0; i < config->augment_count; i++)
        if (config->augment[i].kind == kind)
            return &config->augment[i];
    return NULL;
}

static sb_status check_range(sb_arena *arena, const sb_yaml *settings, const char *path, const char *key,
                             const sb_reals *range) {
    if (range->count == 2 && range->value[0] <= range->value[1])
        return SB_OK;
    return SB_FAIL_AT(sb_schema_place(settings, key), sb_arena_format(arena, "%s.%s", path, key),
                      "expected [least, most]");
}

static sb_status check_augment_kind(const sb_data_config *config, sb_augment_kind kind, const sb_yaml *settings,
                                    const char *path) {
    if (sb_find_augment(config, kind))
        return SB_FAIL_AT(settings, path, "'%s' is in the list twice", sb_augment_names[kind]);
    if (config->task == SB_DETECTION && (kind == SB_AUGMENT_CROP || kind == SB_AUGMENT_RESIZED_CROP))
        return SB_FAIL_AT(settings, path, "this is for classification; detection has 'resize' and 'flip'");
    if (config->task == SB_CLASSIFICATION && kind == SB_AUGMENT_RESIZE)
        return SB_FAIL_AT(settings, path, "this is for detection; see data.size, data.resize and 'resized_crop'");
    return SB_OK;
}

static sb_status read_augment(sb_schema *schema, const sb_yaml *list, sb_data_config *config) {
    SB_TRY(sb_schema_expect_list(list, "data.augment", "[flip, {crop: 2}]"));
    for (int64_t index = 0; index < list->count; index++) {
        const sb_yaml *settings;
        const char *path;
        int kind;
        SB_TRY(sb_schema_variant(schema, list, "data.augment", index, sb_augment_names, &kind, &settings, &path));
        SB_TRY(check_augment_kind(config, kind, settings, path));
        sb_augment *augment = &config->augment[config->augment_count++];
        augment->kind = kind;
        SB_TRY(sb_schema_read(schema, settings, path, &(sb_section){augment_fields[kind], augment, SB_ROLE_INPUTS}, 1));
        if (kind == SB_AUGMENT_RESIZED_CROP) {
            SB_TRY(check_range(schema->arena, settings, path, "scale", &augment->scale));
            SB_TRY(check_range(schema->arena, settings, path, "ratio", &augment->ratio));
        }
        bool is_idle = kind == SB_AUGMENT_CROP ? augment->padding == 0 && config->format != SB_FORMAT_FOLDER
                                               : kind == SB_AUGMENT_FLIP && augment->p == 0;
        if (is_idle)
            sb_schema_set_role(schema, sb_arena_format(schema->arena, "%s.%s", path, augment_fields[kind]->key),
                               SB_ROLE_IDLE);
    }
    if (list->count == 0)
        sb_entries_add(schema->arena, &schema->resolved, (sb_entry){"data.augment", "[]", SB_ROLE_IDLE, NULL});
    return SB_OK;
}

// A random resized crop shows objects larger than a centre crop would, and the usual margin of 256 to 224 makes up for
// that. It then serves evaluation alone.
static sb_status settle_resize(sb_schema *schema, sb_data_config *config) {
    sb_integers *resize = &config->resize;
    int64_t side = sb_max(config->size[0], config->size[1]);
    bool is_for_tests = sb_find_augment(config, SB_AUGMENT_RESIZED_CROP);
    if (resize->count == 0) {
        *resize = (sb_integers){1, {is_for_tests ? sb_min(side * 8 / 7, LONGEST_SIDE) : side}};
        sb_schema_set_value(schema, "data.resize", sb_arena_format(schema->arena, "%lld", (long long)resize->value[0]));
    }
    if (resize->count > 2)
        return SB_FAIL_AT_DATA(config, "resize", "expected the shorter side, or [height, width]");
    if (resize->value[0] < config->size[0] || resize->value[resize->count - 1] < config->size[1])
        return SB_FAIL_AT_DATA(config, "resize", "is smaller than data.size, which is cropped from it");
    if (is_for_tests)
        sb_schema_set_role(schema, "data.resize", SB_ROLE_IDLE);
    return SB_OK;
}

static sb_status settle_detection_sizes(sb_schema *schema, const sb_data_config *config) {
    const sb_augment *resize = sb_find_augment(config, SB_AUGMENT_RESIZE);
    int64_t largest = config->size[0];
    for (int i = 0; resize && i < resize->sizes.count; i++)
        largest = sb_max(largest, resize->sizes.value[i]);
    if (config->max_size < largest)
        return SB_FAIL_AT_DATA(config, "max_size", "the longer side's %lld is less than a shorter side of %lld",
                               (long long)config->max_size, (long long)largest);
    if (resize && config->format == SB_FORMAT_COCO)
        sb_schema_set_role(schema, "data.size", SB_ROLE_IDLE);
    return SB_OK;
}

static bool has_photos(sb_data_format format) {
    return format == SB_FORMAT_FOLDER || format == SB_FORMAT_COCO;
}

static sb_status check_together(sb_schema *schema, sb_data_config *config) {
    if (config->folds == 0 && config->fold > 0)
        return SB_FAIL_AT_DATA(config, "fold", "needs data.folds, the number of folds");
    if (config->folds > 0 && config->fold >= config->folds)
        return SB_FAIL_AT_DATA(config, "fold", "the %lld folds are numbered from 0 to %lld", (long long)config->folds,
                               (long long)config->folds - 1);
    if (has_photos(config->format) && config->channels == 2)
        return SB_FAIL_AT_DATA(config, "channels", "must be 1 for grey or 3 for RGB");
    if (config->task == SB_DETECTION)
        return settle_detection_sizes(schema, config);
    return config->format == SB_FORMAT_FOLDER ? settle_resize(schema, config) : SB_OK;
}

static bool has_key(const sb_field *fields, const char *key) {
    for (; fields && fields->key; fields++)
        if (sb_equal(fields->key, key))
            return true;
    return false;
}

static bool format_has_key(sb_data_format format, const char *key) {
    return has_key(format_fields[format][SB_CLASSIFICATION], key) ||
           has_key(format_fields[format][SB_DETECTION], key) || (has_photos(format) && has_key(photo_fields, key));
}

// As an unknown key, it would draw attention from a format that is wrong or was left out.
static sb_status refuse_foreign_key(sb_arena *arena, sb_data_format format, const sb_yaml *item) {
    const char *owners = "";
    for (sb_data_format other = 0; format_names[other]; other++)
        if (format_has_key(other, item->key))
            owners = sb_arena_format(arena, "%s%s%s", owners, *owners ? ", " : "", format_names[other]);
    if (!*owners || format_has_key(format, item->key))
        return SB_OK;
    return SB_FAIL_AT(item, sb_arena_format(arena, "data.%s", item->key), "the format %s has no such key; it is for %s",
                      format_names[format], owners);
}

static sb_status read_format(sb_schema *schema, const sb_yaml *map, sb_data_config *config) {
    int format, task;
    SB_TRY(sb_schema_choose(schema, map, "data", "format", format_names, "idx", &format));
    SB_TRY(sb_schema_choose(schema, map, "data", "task", task_names, task_names[format == SB_FORMAT_COCO], &task));
    *config = (sb_data_config){.origin = map, .format = format, .task = task};
    for (int64_t i = 0; i < map->count; i++)
        SB_TRY(refuse_foreign_key(schema->arena, format, map->items[i]));
    if (format_fields[format][task])
        return SB_OK;
    return SB_FAIL_AT_DATA(config, "task", "the format '%s' is for %s only", format_names[format], task_names[!task]);
}

sb_status sb_read_data_config(sb_schema *schema, const sb_yaml *map, sb_data_config *config) {
    static const char *const normalizations[] = {"none", "imagenet", NULL};
    static const char *const means[] = {"0", "[0.485, 0.456, 0.406]"}, *const stds[] = {"1", "[0.229, 0.224, 0.225]"};
    int normalization;
    SB_TRY(read_format(schema, map, config));
    SB_TRY(sb_schema_choose(schema, map, "data", "normalize", normalizations, "none", &normalization));
    int workers = has_photos(config->format) ? (int)sb_min(sb_usable_cores(), MOST_DEFAULT_WORKERS) : 1;

    // `normalize` only gives defaults, and is not listed: the numbers are.
    const sb_field outline_fields[] = {
        {"format", SB_FIELD_TEXT, offsetof(outline, format), .fallback = "idx"},
        {"task", SB_FIELD_TEXT, offsetof(outline, task), .fallback = task_names[config->task]},
        {"augment", SB_FIELD_NESTED, offsetof(outline, augment), .fallback = "[]"},
        {"normalize", SB_FIELD_NESTED, offsetof(outline, normalize), .fallback = "null"},
        {0},
    };
    const sb_field dependent_fields[] = {
        {"mean", SB_FIELD_REALS, AT(mean), means[normalization], .least = -1e6, .most = 1e6},
        {"std", SB_FIELD_REALS, AT(std), stds[normalization], .least = 1e-6, .most = 1e6},
        {"workers", SB_FIELD_INTEGER, AT(workers), sb_arena_format(schema->arena, "%d", workers), .least = 0,
         .most = 64, .role = SB_ROLE_PLACEMENT},
        {0},
    };
    outline parts = {0};
    const sb_section sections[] = {
        {outline_fields, &parts, SB_ROLE_INPUTS},
        {format_fields[config->format][config->task], config, SB_ROLE_INPUTS},
        {has_photos(config->format) ? photo_fields : NULL, config, SB_ROLE_INPUTS},
        {common_fields, config, SB_ROLE_INPUTS},
        {dependent_fields, config, SB_ROLE_INPUTS},
    };
    SB_TRY(sb_schema_read(schema, map, "data", sections, SB_COUNT(sections)));
    SB_TRY(read_augment(schema, parts.augment, config));
    return check_together(schema, config);
}
