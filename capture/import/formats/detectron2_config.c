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

// Each file's tree is let go before the next is read, so a long chain takes no more memory than one file.
static sb_status use_tree(sb_log *log, sb_status (*use)(sb_log *log, sb_yaml *root, sb_log *base), sb_log *base) {
    sb_arena tree = {0};
    sb_yaml *root;
    sb_status status = sb_yaml_parse_foreign(&tree, log->text, log->path, &root);
    if (status == SB_OK)
        status = use(log, root, base);
    sb_arena_release(&tree);
    return status;
}

// Leaves `base` as it is if there is none to read.
static sb_status find_base(sb_log *log, sb_yaml *root, sb_log *base) {
    const sb_yaml *name = sb_yaml_get(root, "_BASE_");
    if (!name)
        return SB_OK;
    const char *path = sb_resolve_path(log->arena, sb_parent_path(log->arena, log->path), name->text);
    if (!sb_is_regular_file(path)) {
        SB_WARN(log, "%s builds on %s, which is not there, so its settings are missing", log->name, name->text);
        return SB_OK;
    }
    *base = (sb_log){log->arena,           log->remarks, log->format, path, sb_arena_copy(log->arena, name->text),
                     .launch = log->launch};
    SB_TRY(sb_log_load(base, SB_YAML_MOST_BYTES));
    // A config from a stranger must not copy just any YAML file into the run.
    return recognizes(base) ? SB_OK : SB_FAIL_AT(name, "_BASE_", "%s is no Detectron2 config", path);
}

static sb_status add_settings(sb_log *log, sb_yaml *root, sb_log *base) {
    (void)base;
    if (sb_yaml_get(root, "_BASE_"))
        SB_TRY(sb_yaml_set(log->arena, root, "_BASE_", &(sb_yaml){.type = SB_YAML_NULL, .text = ""}));
    sb_log_add_settings(log, "", root);
    return SB_OK;
}

static sb_status read_chain(sb_log *log) {
    sb_log chain[MOST_BASES + 2] = {*log};
    int count = 0;
    for (; chain[count].path; count++) {
        for (int i = 0; i < count; i++)
            if (sb_is_same_file(chain[i].path, chain[count].path))
                return SB_FAIL(SB_INVALID, "%s: _BASE_: the configs build on each other in a circle", chain[i].path);
        if (count > MOST_BASES)
            return SB_FAIL(SB_INVALID, "%s: _BASE_: it builds on more than %d configs", log->path, MOST_BASES);
        SB_TRY(use_tree(&chain[count], find_base, &chain[count + 1]));
    }
    while (count-- > 0)
        SB_TRY(use_tree(&chain[count], add_settings, NULL));
    return SB_OK;
}

static sb_status read_log(sb_log *log) {
    SB_TRY(read_chain(log));
    int64_t planned = sb_log_count_setting(log, "SOLVER.MAX_ITER");
    log->launch->planned_steps = planned ? planned : sb_log_count_setting(log, "train.max_iter");
    return SB_OK;
}

const sb_log_format sb_detectron2_config = {"Detectron2 config", "Detectron2", .recognizes = recognizes,
                                            .read = read_log};
