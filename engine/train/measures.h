// What an evaluation can find. A classifier has the first three, and a detector the others.
#pragma once

#include <stdbool.h>

typedef enum {
    SB_ACCURACY,
    SB_TOP5,
    SB_LOSS,
    SB_MEAN_SCORE, // of the detections; these two move with their last bits, which an AP does not
    SB_MEAN_AREA,
    SB_AP,
    SB_AP50,
    SB_AP75,
    SB_MEASURE_COUNT
} sb_measure;

enum { SB_TOP_CLASSES = 5 }; // SB_TOP5 is the share of labels that are among so many best scores

extern const char *const sb_measure_names[SB_MEASURE_COUNT + 1]; // in configs and run files
extern const char *const sb_measure_titles[SB_MEASURE_COUNT];    // for people; NULL if it is only recorded

typedef struct {
    bool has[SB_MEASURE_COUNT];
    double value[SB_MEASURE_COUNT]; // all but the loss are shares
} sb_evaluation;

static inline void sb_set_measure(sb_evaluation *evaluation, sb_measure measure, double value) {
    evaluation->has[measure] = true;
    evaluation->value[measure] = value;
}
