#include "capture/import/formats.h"

const sb_log_format *const sb_log_formats[] = {
    &sb_detectron2_log,         &sb_detectron2_metrics,  &sb_torchvision_log, &sb_yolo_results,
    &sb_yolo_results_txt,       &sb_lightning_metrics,   &sb_trainer_state,   &sb_lightning_hyperparameters,
    &sb_detectron2_config,      &sb_ultralytics_options, &sb_yolov5_options,  &sb_yolov5_hyperparameters,
    &sb_detectron2_environment, &sb_collect_env,         &sb_nvidia_smi,      NULL,
};
