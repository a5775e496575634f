// The options that Ultralytics saves as args.yaml, and YOLOv5 as opt.yaml and hyp.yaml.
#include "capture/import/formats.h"
#include "capture/import/scan.h"
#include "capture/import/settings.h"

static bool recognizes_args(sb_log *log) {
    return sb_log_has_key(log, "task") && sb_log_has_key(log, "mode") && sb_log_has_key(log, "epochs");
}

static bool recognizes_opt(sb_log *log) {
    return sb_log_has_key(log, "epochs") && sb_log_has_key(log, "batch_size") &&
           (sb_log_has_key(log, "weights") || sb_log_has_key(log, "save_dir"));
}

static bool recognizes_hyp(sb_log *log) {
    return sb_log_has_key(log, "lr0") && !sb_log_has_key(log, "epochs");
}

static bool is_set(const sb_log *log, const char *key) {
    const char *value = sb_entries_value(&log->launch->config, key);
    return *value && !sb_matches(value, "null false 0");
}

// Ultralytics trains its last epochs without mosaics, so the length of a run decides what each epoch sees.
static void note_end_of_mosaic(sb_log *log) {
    if (!sb_log_has_key(log, "close_mosaic") || !is_set(log, "mosaic") || is_set(log, "time") ||
        sb_equal(sb_entries_value(&log->launch->config, "task"), "classify"))
        return;
    long long last = sb_log_count_setting(log, "close_mosaic"), step = log->launch->planned_steps - last;
    sb_log_add_setting(log, SB_MOSAIC_OFF_AT,
                       last > 0 && step >= 0 ? sb_arena_format(log->arena, "%lld", step) : "never");
}

// A resume saves the options again, with its checkpoint in place of what the run started from.
static void set_checkpoint_aside(sb_log *log) {
    sb_entries *config = &log->launch->config;
    for (sb_entry *entry = config->items; entry < config->items + config->count; entry++) {
        if (!sb_matches(entry->key, "model weights cfg"))
            continue;
        entry->key = sb_arena_format(log->arena, "resumed.%s", entry->key);
        entry->role = SB_ROLE_PLACEMENT;
    }
    SB_WARN(log, "%s was saved by a resume, so it does not give the starting weights", log->name);
}

static sb_status read_options(sb_log *log) {
    SB_TRY(sb_log_read_settings(log, ""));
    log->launch->planned_steps = sb_log_count_setting(log, "epochs");
    note_end_of_mosaic(log);
    if (is_set(log, "resume"))
        set_checkpoint_aside(log);
    return SB_OK;
}

// Under the keys that they have in a newer opt.yaml.
static sb_status read_hyp(sb_log *log) {
    return sb_log_read_settings(log, "hyp.");
}

const sb_log_format sb_ultralytics_options = {"Ultralytics args.yaml", "YOLO", .recognizes = recognizes_args,
                                              .read = read_options};
const sb_log_format sb_yolov5_options = {"YOLOv5 opt.yaml", "YOLO", .recognizes = recognizes_opt, .read = read_options};
const sb_log_format sb_yolov5_hyperparameters = {"YOLOv5 hyp.yaml", "YOLO", .recognizes = recognizes_hyp,
                                                 .read = read_hyp};
