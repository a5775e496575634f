// The options that Ultralytics saves as args.yaml, and YOLOv5 as opt.yaml and hyp.yaml.
#include "capture/import/formats.h"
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

static sb_status read_options(sb_log *log) {
    SB_TRY(sb_log_read_settings(log, ""));
    log->launch->planned_steps = sb_log_count_setting(log, "epochs");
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
