// One checkpoint: the state of a training after some steps, as sealed safetensors. The schedule and the random streams
// have no state but the number of steps.
#pragma once

#include "engine/train/trainer.h"

// Whose state it is, and of when.
typedef struct {
    sb_digest experiment; // of all that must stay the same for a run to go on
    int64_t steps;
    sb_digest chain;
} sb_checkpoint_label;

sb_digest sb_digest_experiment(const sb_config *config, const sb_dataset *dataset, sb_mode mode);

sb_status sb_checkpoint_save(const char *path, const sb_checkpoint_label *label, const sb_trainer *trainer,
                             const sb_best *best) SB_MUST_USE;
// SB_INVALID if the file is damaged or has another label; the trainer and `best` are then as they were.
sb_status sb_checkpoint_load(const char *path, const sb_checkpoint_label *label, const sb_trainer *trainer,
                             sb_best *best) SB_MUST_USE;
