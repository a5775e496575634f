// The formats that can be imported. Each has a file in formats/ and a place in the table. Private to capture/import/.
#pragma once

#include "capture/import/log.h"

typedef struct sb_log_format {
    const char *name;      // "Detectron2 log"
    const char *framework; // NULL if it describes a machine. Such text may also stand inside a file of another format.
    const char *unit;      // of its steps; NULL if it logs no values
    const char *beside[3]; // the names of the options files that lie next to it
    bool (*recognizes)(sb_log *log);
    sb_status (*read)(sb_log *log);
} sb_log_format;

extern const sb_log_format sb_detectron2_log, sb_detectron2_metrics, sb_detectron2_config, sb_detectron2_environment,
    sb_torchvision_log, sb_yolo_results, sb_yolo_results_txt, sb_ultralytics_options, sb_yolov5_options,
    sb_yolov5_hyperparameters, sb_lightning_metrics, sb_lightning_hyperparameters, sb_trainer_state, sb_collect_env,
    sb_nvidia_smi;

// Ends with NULL. Where two files tell the same thing, the earlier format is believed.
extern const sb_log_format *const sb_log_formats[];

// Reads the table that begins at the log's next line, as it does inside a Detectron2 log.
void sb_read_detectron2_environment(sb_log *log);
enum { SB_DETECTRON2_WINDOW = 20 }; // of its medians, however often it logs them
