// The parts of sb_train, and what they share. Private to engine/train/.
#pragma once

#include "engine/data/loader.h"
#include "engine/models/pretrained.h"
#include "engine/train/checkpoint_folder.h"
#include "engine/train/crew/crew.h"
#include "engine/train/train.h"

// What a resumed run had on record.
typedef struct {
    bool is_found;
    int64_t steps;
    const char *weights_sha256; // of the last that it saved, or ""
    // In exact mode, for each step that is taken again: the start of its chain, and the machine that took it.
    struct sb_earlier_step {
        uint64_t link;
        const char *machine;
    } * retaken;
} sb_past;

// `result` says how far the training is, and is kept up to date after each step.
typedef struct {
    sb_config *config;
    const sb_backend *backend;
    const sb_train_options *options;
    sb_train_result *result;
    int64_t steps;

    sb_dataset dataset;
    sb_sampler sampler;
    sb_pretrained pretrained;             // open until the memory is taken
    const char *subjects[SB_SPLIT_COUNT]; // of the metrics on each
    sb_loader *loader;
    sb_witness witness;
    sb_trainer trainer;
    sb_crew crew;
    sb_best best;

    sb_entries environment;
    sb_checkpoint_folder checkpoints;
    int64_t checkpointed;    // the steps of the last that was written, loaded or given up
    bool has_waited_in_vain; // for the folder of its files
    sb_past past;
} sb_training;

static inline void sb_notify(const sb_training *self, const char *notice) {
    if (self->options->on_notice)
        self->options->on_notice(self->options->context, notice);
}

#define SB_NOTIFY(self, ...) sb_notify(self, sb_arena_format(&(self)->config->arena, __VA_ARGS__))

// prepare.c. Loads the data, builds the graph, and checks the options against both and the other ranks.
sb_status sb_prepare_training(sb_training *self) SB_MUST_USE;
// Chooses every kernel, and takes all memory.
sb_status sb_plan_training(sb_training *self) SB_MUST_USE;

// resume.c. Opens the run to be resumed, and refuses it unless it is this training's. NULL if there is none yet.
sb_status sb_open_past(sb_training *self, sb_run **run) SB_MUST_USE;
// If the run has all that is asked of it, fills in the result.
bool sb_is_done(sb_training *self, const sb_run *run);
// Takes the state from the run's last sound checkpoint of at most that many steps, if it has one.
sb_status sb_load_nearest(sb_training *self, sb_run *run, int64_t most) SB_MUST_USE;
// The same for a run that is resumed, or NULL; and notes what it has on record.
sb_status sb_take_up(sb_training *self, sb_run *run) SB_MUST_USE;
void sb_announce_resume(const sb_training *self);
// Warns, also in the run file, if the step just taken is not what it was the first time.
sb_status sb_check_retaken(sb_training *self) SB_MUST_USE;

// outputs.c. Creates the run file, or begins a new stretch in it.
sb_status sb_open_run_file(sb_training *self) SB_MUST_USE;
// Of the state after result->steps, which the trainer must still hold; once for each. A failure is only a warning.
void sb_take_checkpoint(sb_training *self, bool is_last);
// With them go the detections of a run that is complete.
// Where they could not be saved beside the run file. Returns their path under TMPDIR, or NULL.
const char *sb_rescue_weights(sb_training *self);
sb_status sb_save_final_weights(sb_training *self, bool is_complete, sb_digest_text *hex) SB_MUST_USE;
// The file beside the run that holds the weights with this digest, or NULL.
const char *sb_find_weights(const sb_training *self, const char *sha256);

// assess.c. Makes the evaluations that are due after result->steps, and decides whether to stop early.
sb_status sb_assess(sb_training *self, bool *goes_on) SB_MUST_USE;
// With early stopping, puts the best weights back and tests them.
sb_status sb_return_to_best(sb_training *self) SB_MUST_USE;
// The test metrics of a complete run's final weights.
sb_evaluation sb_recorded_evaluation(const sb_run *run);
