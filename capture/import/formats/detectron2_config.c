// A Detectron2 config: the dump in an output folder, or a file that builds on others by _BASE_.
#include "base/files.h"
#include "capture/import/formats.h"
#include "capture/import/plain_text.h"
#include "capture/import/settings.h"

enum { MOST_BASES = 16 };

static bool recognizes(sb_log *log) {
    static const char *const keys[] = {"_BASE_", "MODEL", "SOLVER", "DATASETS", "DATALOADER", NULL};
    for (const char *const *key = keys; *key; key++)
        if (sb_log_has_key(log, *key))
            return true;
    return sb_log_has_key(log, "dataloader") && sb_log_has_key(log, "train") && strstr(log->text, "_target_:");
}

static sb_status read_config(sb_log *log, int depth);

static sb_status read_base(sb_log *log, const sb_yaml *name, int depth) {
    if (depth == MOST_BASES)
        return SB_FAIL_AT(name, "_BASE_", "the configs build on each other in a circle");
    sb_log base = {log->arena, log->remarks, log->format, .name = name->text, .launch = log->launch};
    base.path = sb_resolve_path(log->arena, sb_parent_path(log->arena, log->path), name->text);
    if (!sb_is_regular_file(base.path)) {
        SB_WARN(log, "%s builds on %s, which is not there, so its settings are missing", log->name, name->text);
        return SB_OK;
    }
    SB_TRY(sb_log_load(&base));
    // A config from a stranger must not copy just any YAML file into the run.
    if (!recognizes(&base))
        return SB_FAIL_AT(name, "_BASE_", "%s is no Detectron2 config", base.path);
    return read_config(&base, depth + 1);
}

static sb_status read_config(sb_log *log, int depth) {
    sb_yaml *root;
    SB_TRY(sb_yaml_parse_foreign(log->arena, log->text, log->path, &root));
    const sb_yaml *base = sb_yaml_get(root, "_BASE_");
    if (base) {
        SB_TRY(read_base(log, base, depth));
        SB_TRY(sb_yaml_set(log->arena, root, "_BASE_", &(sb_yaml){.type = SB_YAML_NULL, .text = ""}));
    }
    sb_log_add_settings(log, "", root);
    return SB_OK;
}

static sb_status read_log(sb_log *log) {
    SB_TRY(read_config(log, 0));
    int64_t planned = sb_log_count_setting(log, "SOLVER.MAX_ITER");
    log->launch->planned_steps = planned ? planned : sb_log_count_setting(log, "train.max_iter");
    return SB_OK;
}

const sb_log_format sb_detectron2_config = {"Detectron2 config", "Detectron2", .recognizes = recognizes,
                                            .read = read_log};
