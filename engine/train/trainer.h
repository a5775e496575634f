// The state of a model in training, and the programs that work on it. step.c has the step itself.
#pragma once

#include "base/integers.h"
#include "base/text.h"
#include "engine/data/batch.h"
#include "engine/graph/pass.h"
#include "engine/train/config.h"
#include "engine/train/shard_tree.h"
#include "engine/train/witness.h"

enum { SB_PLANNED_CANVASES = 4 }; // of a detector's, for training and for evaluating

// What one shape of batch needs.
typedef struct {
    sb_pass pass;
    int64_t last_used;
} sb_cached_pass;

// Of the backend's memory, in bytes.
typedef struct {
    int64_t state;         // all that outlives a program
    int64_t unconstrained; // the whole block, were nothing recomputed
    int64_t workspace;     // of the program that needs most
    bool is_short;         // the device, and not the limit, is what forced any recomputation
} sb_memory_need;

typedef struct sb_crew sb_crew;

typedef struct {
    const sb_config *config;
    sb_crew *crew; // NULL for a single process; set before any planning
    sb_witness *witness;
    sb_runner runner;
    int64_t nudge;        // the way in which the starting weights are nudged, or 0
    int64_t memory_limit; // in bytes of the backend's memory, or 0

    // The one block of the backend's memory, and the parts of it that the runner's regions do not keep.
    void *memory;
    sb_memory_need need;
    float *images;      // of the batch; on the CPU, the batch's own
    int32_t *labels;    // or the words of a detector's boxes
    float *old_weights; // on a GPU, to undo an update
    float *old_buffers; // in a crew, to undo a step that lost a rank
    float *slots;       // for sums of gradients over subtrees of shards
    float *inbox;       // for those of other ranks
    int64_t slot_count, slot_floats, inbox_floats;
    int64_t batch_pixels; // the most, where that is not the graph's sample times the batch size

    // A detector's, on the host.
    float *targets; // of the shard that is running
    int64_t target_floats;
    sb_text detections; // of the last evaluation, as an array of sb_detection

    sb_program setup, add_gradients, total_gradient;
    sb_program add_slices; // in a crew
    sb_update update;
    int64_t *shard_losses; // tickets
    sb_cached_pass *passes;
    int64_t pass_count, uses;
    sb_entries kinds_met;
    int64_t step_tensors;    // how many a step puts on record, once one is planned
    bool is_between_steps;   // the state is that after the last step that succeeded
    const char *settings[2]; // for the record: when the gradient was clipped, and when not
    sb_arena arena;
} sb_trainer;

// The graph must be built. Borrows the rest, and must stay where it is. On failure too, it must be released.
sb_status sb_trainer_start(sb_trainer *trainer, const sb_config *config, const sb_backend *backend,
                           const sb_run *pinned, sb_witness *witness) SB_MUST_USE;
void sb_trainer_release(sb_trainer *trainer);

// Plans the passes for a batch, of which the outline will do, or for evaluating. Then takes the memory for all that was
// planned, and no more is taken after that. To stay within the limit and the device's free memory, passes recompute
// what they must; if that is not enough, SB_NO_MEMORY says what would be.
sb_status sb_plan_step(sb_trainer *trainer, const sb_batch *batch) SB_MUST_USE;
sb_status sb_plan_evaluation(sb_trainer *trainer, const sb_sampler *sampler) SB_MUST_USE;
sb_status sb_trainer_allocate(sb_trainer *trainer, int64_t batch_samples) SB_MUST_USE;

// One line, which may quote a stranger's run file.
typedef void sb_notice_callback(void *context, const char *notice);
// Tells how much memory was taken, for what, and what is recomputed.
void sb_report_memory(const sb_trainer *trainer, sb_notice_callback *notify, void *context);

static inline float *sb_gradient_slot(const sb_trainer *trainer, int slot) {
    return trainer->slots + slot * trainer->slot_floats;
}

// Adds that much of SB_REGION_OTHER_GRADIENTS to SB_REGION_GRADIENTS, off the record.
void sb_write_gradient_addition(sb_program *program, int64_t floats);

// A short batch may have fewer samples than there are shards; then it has as many shards as samples.
static inline int64_t sb_shard_count(const sb_trainer *trainer, int64_t batch_samples) {
    return sb_min(trainer->config->shards, batch_samples);
}

static inline int64_t sb_shard_start(const sb_trainer *trainer, int64_t batch_samples, int64_t shard) {
    return sb_part_start(batch_samples, sb_shard_count(trainer, batch_samples), shard);
}

// passes.c. The kinds that train a shard of the batch, put all of it on record, and evaluate it.
sb_pass_kind sb_shard_kind(const sb_trainer *trainer, const sb_batch *batch, int64_t shard);
sb_pass_kind sb_batch_kind(const sb_trainer *trainer, const sb_batch *batch);
sb_pass_kind sb_test_kind(const sb_trainer *trainer, const sb_batch *batch);
// Written and planned on first use, and kept. A step's passes stay until it is over.
sb_status sb_trainer_pass(sb_trainer *trainer, sb_pass_kind kind, sb_pass **pass) SB_MUST_USE;
// All that a step on the batch needs. If one cannot be planned, the state is as it was.
sb_status sb_plan_passes(sb_trainer *trainer, const sb_batch *batch) SB_MUST_USE;
// Whether a pass of this kind, on whatever canvas, has been met before: in another rank's shard, or for 0 in this rank.
bool sb_meet_kind(sb_trainer *trainer, const sb_pass_kind *kind, int64_t shard);
// Puts the batch where passes read it.
sb_status sb_trainer_take_batch(sb_trainer *trainer, const sb_batch *batch) SB_MUST_USE;
// Runs a pass on that batch's samples from `first`.
sb_status sb_trainer_run_pass(sb_trainer *trainer, sb_pass *pass, const sb_batch *batch, int64_t first) SB_MUST_USE;

// One attempted update, which the witness has begun. SB_NOT_FINITE names the op; the step is on record even then.
sb_status sb_train_step(sb_trainer *trainer, const sb_batch *batch) SB_MUST_USE;
// Takes the step's gradient again, while the witness looks for the first NaN.
sb_status sb_search_gradient(sb_trainer *trainer, const sb_batch *batch) SB_MUST_USE;

// Over the test or the validation split. In a crew, only rank 0 gets the result.
sb_status sb_evaluate(sb_trainer *trainer, const sb_sampler *sampler, sb_data_split split, sb_evaluation *result)
    SB_MUST_USE;

// As safetensors, with PyTorch's names and layouts. With a NULL path, only the digest is taken.
sb_status sb_save_weights(sb_trainer *trainer, const char *path, sb_digest *digest) SB_MUST_USE;
