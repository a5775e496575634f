#include "engine/train/measures.h"

#include <stddef.h>

const char *const sb_measure_names[SB_MEASURE_COUNT + 1] = {
    "accuracy", "top5_accuracy", "loss", "mean_score", "mean_area", "ap", "ap50", "ap75",
};
const char *const sb_measure_titles[SB_MEASURE_COUNT] = {"accuracy", "top-5", "loss", NULL, NULL, "AP", "AP50", "AP75"};
