#include "engine/train/config.h"

#include "base/fpu.h"
#include "base/integers.h"
#include "base/text.h"
#include "engine/models/layers.h"
#include "engine/train/recorded_config.h"

#define AT(member) offsetof(sb_config, member)

// The parts that others read.
typedef struct {
    sb_yaml *data, *model, *train, *optimizer, *schedule, *stopping;
} outline;

static const sb_field seed_field[] = {
    {"seed", SB_FIELD_INTEGER, AT(seed), "0", .least = 0, .most = (double)INT64_MAX},
    {0},
};

static const sb_field top_parts[] = {
    {"data", SB_FIELD_NESTED, offsetof(outline, data), .fallback = NULL},
    {"model", SB_FIELD_NESTED, offsetof(outline, model), .fallback = NULL},
    {"train", SB_FIELD_NESTED, offsetof(outline, train), .fallback = NULL},
    {0},
};

static const sb_field train_fields[] = {
    {"steps", SB_FIELD_INTEGER, AT(steps), NULL, .least = 1, .most = 1e12, .role = SB_ROLE_IDLE},
    {"batch_size", SB_FIELD_INTEGER, AT(batch_size), "64", .least = 1, .most = 1 << 20, .role = SB_ROLE_BATCH},
    {"shards", SB_FIELD_INTEGER, AT(shards), "1", .least = 1, .most = 4096, .role = SB_ROLE_SHARDS},
    {"clip_norm", SB_FIELD_REAL, AT(clip_norm), "null", .least = 0, .most = FLT_MAX, .above_least = true},
    {"eval_every", SB_FIELD_INTEGER, AT(eval_every), "0", .least = 0, .most = 1e12, .role = SB_ROLE_PLACEMENT},
    {"checkpoint_every", SB_FIELD_INTEGER, AT(checkpoint_every), "1000", .least = 0, .most = 1e12,
     .role = SB_ROLE_PLACEMENT},
    {"keep_checkpoints", SB_FIELD_INTEGER, AT(keep_checkpoints), "2", .least = 1, .most = 1e12,
     .role = SB_ROLE_PLACEMENT},
    {0},
};

static const sb_field train_parts[] = {
    {"optimizer", SB_FIELD_NESTED, offsetof(outline, optimizer), .fallback = "null"},
    {"schedule", SB_FIELD_NESTED, offsetof(outline, schedule), .fallback = "null"},
    {0},
};

static const sb_field stopping_part[] = {
    {"early_stopping", SB_FIELD_NESTED, offsetof(outline, stopping), .fallback = "null"},
    {0},
};

// Rewrites `relu`, `{linear: 10}` and `optimizer: adam` in full, so that an override can reach every key.
static sb_status expand_short_forms(sb_arena *arena, sb_yaml *root) {
    sb_yaml *model = sb_yaml_get(root, "model");
    if (model && model->type == SB_YAML_SCALAR)
        SB_TRY(sb_yaml_wrap(arena, model, "type"));
    SB_TRY(sb_schema_expand_variants(arena, sb_yaml_get(model, "layers"), sb_layer_short_key));
    SB_TRY(sb_schema_expand_variants(arena, sb_yaml_get(sb_yaml_get(root, "data"), "augment"), sb_augment_short_key));
    for (const sb_field *part = train_parts; part->key; part++) {
        sb_yaml *node = sb_yaml_get(sb_yaml_get(root, "train"), part->key);
        if (node && node->type == SB_YAML_SCALAR)
            SB_TRY(sb_yaml_wrap(arena, node, "type"));
    }
    return SB_OK;
}

static sb_status apply_override(sb_arena *arena, sb_yaml *root, const char *override) {
    const char *equals = strchr(override, '=');
    if (!equals)
        return SB_FAIL(SB_INVALID, "--set %s: expected KEY=VALUE, as in --set train.optimizer.lr=0.01", override);
    if (equals[1] == '\0') // as from a shell variable that was never set
        return SB_FAIL(SB_INVALID, "--set %s has no value; to go back to the default, write %snull", override,
                       override);
    const char *source = sb_arena_format(arena, "--set %.200s", override), *text = equals + 1;
    sb_yaml *value;
    // Only what looks like YAML is read as such: a path may well hold a '#' or a ': '.
    bool is_yaml = strchr("[{\"'", text[0]) || sb_equal(text, "null");
    SB_TRY(sb_yaml_parse(arena, is_yaml ? text : "word", source, &value));
    if (!is_yaml)
        value->text = sb_arena_copy(arena, text);
    SB_TRY(sb_yaml_set(arena, root, sb_arena_format(arena, "%.*s", (int)(equals - override), override), value));
    return expand_short_forms(arena, root);
}

static sb_status read_train(sb_schema *schema, outline *parts, sb_config *config) {
    config->train_origin = parts->train;
    const sb_section sections[] = {
        {train_fields, config, SB_ROLE_OPTIMIZER}, {train_parts, parts, NULL}, {stopping_part, parts, NULL}};
    SB_TRY(sb_schema_read(schema, parts->train, "train", sections, SB_COUNT(sections)));
    if (config->shards > config->batch_size)
        return SB_FAIL_AT(sb_schema_place(parts->train, "shards"), "train.shards",
                          "a batch of %lld samples cannot be cut into %lld shards", (long long)config->batch_size,
                          (long long)config->shards);
    SB_TRY(sb_read_optimizer(schema, parts->optimizer, &config->optimizer));
    SB_TRY(sb_read_schedule(schema, parts->schedule, &config->schedule));
    if (config->schedule.type == SB_COSINE)
        sb_schema_set_role(schema, "train.steps", SB_ROLE_SCHEDULE);
    return sb_read_stopping(schema, parts->stopping, config->data.task == SB_DETECTION, &config->stopping);
}

static sb_status read_tree(sb_yaml *root, const char *const *overrides, int override_count, sb_config *config) {
    static const char *const often_misplaced[] = {"seed",
                                                  "train.steps",
                                                  "train.batch_size",
                                                  "train.clip_norm",
                                                  "train.optimizer",
                                                  "train.optimizer.lr",
                                                  "train.optimizer.momentum",
                                                  "train.optimizer.weight_decay",
                                                  "train.schedule",
                                                  "train.schedule.warmup",
                                                  "train.early_stopping",
                                                  "train.early_stopping.patience",
                                                  "train.checkpoint_every",
                                                  "data.validation",
                                                  "data.path",
                                                  "data.augment",
                                                  "model.layers",
                                                  NULL};
    sb_schema schema = {.arena = &config->arena, .often_misplaced = often_misplaced};
    SB_TRY(expand_short_forms(schema.arena, root));
    for (int i = 0; i < override_count; i++)
        SB_TRY(apply_override(schema.arena, root, overrides[i]));

    outline parts = {0};
    const sb_section sections[] = {{seed_field, config, SB_ROLE_SEED}, {top_parts, &parts, NULL}};
    SB_TRY(sb_schema_read(&schema, root, "", sections, SB_COUNT(sections)));
    SB_TRY(sb_read_data_config(&schema, parts.data, &config->data));
    SB_TRY(sb_read_model(&schema, parts.model, &config->model, &config->graph));
    SB_TRY(read_train(&schema, &parts, config));
    config->resolved = schema.resolved;
    return sb_arena_status(schema.arena);
}

static sb_status read_config(sb_yaml *root, const char *const *overrides, int override_count, sb_config *config) {
    sb_fpu_state found = sb_fpu_enter(); // parsing a number rounds
    sb_status status = read_tree(root, overrides, override_count, config);
    sb_fpu_leave(found);
    return status;
}

sb_status sb_config_load(const char *path, const char *const *overrides, int override_count, sb_config *config) {
    *config = (sb_config){0};
    sb_yaml *root;
    SB_TRY(sb_yaml_load(&config->arena, path, &root));
    return read_config(root, overrides, override_count, config);
}

sb_status sb_config_parse(const char *text, const char *source, const char *const *overrides, int override_count,
                          sb_config *config) {
    *config = (sb_config){0};
    sb_yaml *root;
    SB_TRY(sb_yaml_parse(&config->arena, text, source, &root));
    return read_config(root, overrides, override_count, config);
}

sb_status sb_config_from_run(const sb_run *run, const char *const *overrides, int override_count, sb_config *config) {
    *config = (sb_config){0};
    sb_yaml *root;
    SB_TRY(sb_recorded_config(&config->arena, run, &root));
    SB_TRY(read_config(root, overrides, override_count, config));
    config->data.is_recorded = true;
    return SB_OK;
}

void sb_config_release(sb_config *config) {
    sb_arena_release(&config->arena);
}

bool sb_binds_run(const sb_entry *entry) {
    bool is_free_length = sb_equal(entry->key, "train.steps") && sb_equal(entry->role, SB_ROLE_IDLE);
    return !is_free_length && !sb_equal(entry->role, SB_ROLE_PLACEMENT);
}
