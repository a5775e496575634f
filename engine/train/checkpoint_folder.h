// The checkpoints beside a run file, as RUN.checkpoints/STEPS-TAG.safetensors. The tag comes of the experiment and the
// chain, so a name alone tells a run's own from those of another, which are never read or pruned.
#pragma once

#include "engine/train/checkpoint.h"

typedef struct {
    const char *path;
    int64_t steps;
} sb_checkpoint_file;

// A zeroed one can be released.
typedef struct {
    sb_arena arena;
    const char *path;
    sb_digest experiment;
    sb_checkpoint_file *own; // by steps
    int64_t count, capacity;
    int64_t stranger_count;
} sb_checkpoint_folder;

// Touches no file.
sb_status sb_checkpoint_folder_start(sb_checkpoint_folder *folder, const char *run_path, sb_digest experiment)
    SB_MUST_USE;
void sb_checkpoint_folder_release(sb_checkpoint_folder *folder);

// Finds those that belong to steps which the run has on record, and counts the others. `run` may be NULL.
sb_status sb_find_checkpoints(sb_checkpoint_folder *folder, sb_run *run) SB_MUST_USE;
// Then removes the oldest of the run's own, down to the number that the config keeps.
sb_status sb_add_checkpoint(sb_checkpoint_folder *folder, int64_t steps, sb_digest chain, const sb_trainer *trainer,
                            const sb_best *best) SB_MUST_USE;

// Only for whoever is writing the run file.
void sb_remove_checkpoints_after(sb_checkpoint_folder *folder, int64_t steps); // the run's own
void sb_remove_checkpoint_drafts(const sb_checkpoint_folder *folder);
void sb_remove_all_checkpoints(const sb_checkpoint_folder *folder); // of any run; files of other names stay
