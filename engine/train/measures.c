#include "engine/train/measures.h"

const char *const sb_measure_names[SB_MEASURE_COUNT + 1] = {"accuracy", "top5_accuracy", "loss", "ap", "ap50", "ap75"};
const char *const sb_measure_titles[SB_MEASURE_COUNT] = {"accuracy", "top-5", "loss", "AP", "AP50", "AP75"};
