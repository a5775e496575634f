#include "engine/data/data_config.h"

#include "base/integers.h"
#include "base/text.h"
#include "capture/record.h"

#define AT(member) offsetof(sb_data_config, member)

const char *const sb_augment_names[] = {"flip", "crop", NULL};
static const char *const format_names[] = {"idx", "shapes", NULL};

// What is read on the way to an sb_data_config.
typedef struct {
    const char *format;
    sb_yaml *augment;
} outline;

static const sb_field outline_fields[] = {
    {"format", SB_FIELD_TEXT, offsetof(outline, format), .fallback = "idx"},
    {"augment", SB_FIELD_NESTED, offsetof(outline, augment), .fallback = "[]"},
    {0},
};

static const sb_field common_fields[] = {
    {"shuffle", SB_FIELD_FLAG, AT(shuffle), "true", .role = SB_ROLE_SAMPLES},
    {"drop_last", SB_FIELD_FLAG, AT(drop_last), "false", .role = SB_ROLE_REMAINDER},
    {"validation", SB_FIELD_REAL, AT(validation), "0", .least = 0, .most = 1, .below_most = true,
     .role = SB_ROLE_SAMPLES},
    {"mean", SB_FIELD_REALS, AT(mean), "0", .least = -1e6, .most = 1e6},
    {"std", SB_FIELD_REALS, AT(std), "1", .least = 1e-6, .most = 1e6},
    {"workers", SB_FIELD_INTEGER, AT(workers), "1", .least = 0, .most = 64, .role = SB_ROLE_PLACEMENT},
    {0},
};

// File names are placement: what counts is the digest of what is in them.
static const sb_field idx_fields[] = {
    {"path", SB_FIELD_PATH, AT(path), NULL, .role = SB_ROLE_PLACEMENT},
    {"train_images", SB_FIELD_TEXT, AT(files[0][0]), "train-images-idx3-ubyte", .role = SB_ROLE_PLACEMENT},
    {"train_labels", SB_FIELD_TEXT, AT(files[0][1]), "train-labels-idx1-ubyte", .role = SB_ROLE_PLACEMENT},
    {"test_images", SB_FIELD_TEXT, AT(files[1][0]), "t10k-images-idx3-ubyte", .role = SB_ROLE_PLACEMENT},
    {"test_labels", SB_FIELD_TEXT, AT(files[1][1]), "t10k-labels-idx1-ubyte", .role = SB_ROLE_PLACEMENT},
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

static const sb_field augment_fields[SB_AUGMENT_COUNT][2] = {
    [SB_AUGMENT_FLIP] = {{"p", SB_FIELD_REAL, offsetof(sb_augment, p), "0.5", .least = 0, .most = 1}},
    [SB_AUGMENT_CROP] = {{"padding", SB_FIELD_INTEGER, offsetof(sb_augment, padding), NULL, .least = 0, .most = 1024}},
};

const char *sb_augment_short_key(const char *name) {
    int kind = sb_word_index(name, sb_augment_names);
    return kind < 0 ? NULL : augment_fields[kind][0].key;
}

static sb_status read_augment(sb_schema *schema, const sb_yaml *list, sb_data_config *config) {
    SB_TRY(sb_schema_expect_list(list, "data.augment", "[flip, {crop: 2}]"));
    for (int64_t index = 0; index < list->count; index++) {
        const sb_yaml *settings;
        const char *path;
        int kind;
        SB_TRY(sb_schema_variant(schema, list, "data.augment", index, sb_augment_names, &kind, &settings, &path));
        for (int i = 0; i < config->augment_count; i++)
            if (config->augment[i].kind == (sb_augment_kind)kind)
                return SB_FAIL_AT(settings, path, "'%s' is in the list twice", sb_augment_names[kind]);
        sb_augment *augment = &config->augment[config->augment_count++];
        augment->kind = kind;
        SB_TRY(sb_schema_read(schema, settings, path, &(sb_section){augment_fields[kind], augment, SB_ROLE_INPUTS}, 1));
        if (augment->p == 0 && augment->padding == 0)
            sb_schema_set_role(schema, sb_arena_format(schema->arena, "%s.%s", path, augment_fields[kind]->key),
                               SB_ROLE_IDLE);
    }
    if (list->count == 0)
        sb_entries_add(schema->arena, &schema->resolved, (sb_entry){"data.augment", "[]", SB_ROLE_IDLE, NULL});
    return SB_OK;
}

sb_status sb_read_data_config(sb_schema *schema, const sb_yaml *map, sb_data_config *config) {
    int format;
    SB_TRY(sb_schema_choose(schema, map, "data", "format", format_names, "idx", &format));
    *config = (sb_data_config){.origin = map, .format = format};
    outline parts = {0};
    const sb_section sections[] = {
        {outline_fields, &parts, SB_ROLE_INPUTS},
        {format == SB_FORMAT_IDX ? idx_fields : shapes_fields, config, SB_ROLE_INPUTS},
        {common_fields, config, SB_ROLE_INPUTS},
    };
    SB_TRY(sb_schema_read(schema, map, "data", sections, SB_COUNT(sections)));
    return read_augment(schema, parts.augment, config);
}
