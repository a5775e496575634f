// The state of a model in training, and the programs that work on it. step.c has the step itself.
#pragma once

#include "base/integers.h"
#include "engine/data/batch.h"
#include "engine/graph/pass.h"
#include "engine/train/config.h"
#include "engine/train/shard_tree.h"
#include "engine/train/witness.h"

enum { SB_CACHED_PASSES = 16 };

// What one shape of batch needs.
typedef struct {
    sb_pass pass; // without `samples`, the program that puts a whole batch on record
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
    float *images; // of the batch; on the CPU, the batch's own
    int32_t *labels;
    float *old_weights; // on a GPU, to undo an update
    float *old_buffers; // in a crew, to undo a step that lost a rank
    float *slots;       // for sums of gradients over subtrees of shards
    float *inbox;       // for those of other ranks
    int64_t slot_count, slot_floats, inbox_floats;

    sb_program setup, add_gradients, total_gradient;
    sb_program add_slices; // in a crew
    sb_update update;
    int64_t *shard_losses; // tickets
    sb_cached_pass passes[SB_CACHED_PASSES];
    int64_t uses;
    bool is_between_steps;   // the state is that after the last step that succeeded
    const char *settings[2]; // for the record: when the gradient was clipped, and when not
    sb_arena arena;
} sb_trainer;

// The graph must be built. Borrows the rest, and must stay where it is. On failure too, it must be released.
sb_status sb_trainer_start(sb_trainer *trainer, const sb_config *config, const sb_backend *backend,
                           const sb_run *pinned, sb_witness *witness) SB_MUST_USE;
void sb_trainer_release(sb_trainer *trainer);

// Plans the passes for a size of batch, or for evaluating. Then takes the memory for all that was planned, and no more
// is taken after that. To stay within the limit and the device's free memory, passes recompute what they must; if that
// is not enough, SB_NO_MEMORY says what would be.
sb_status sb_plan_step(sb_trainer *trainer, int64_t batch_samples) SB_MUST_USE;
sb_status sb_plan_evaluation(sb_trainer *trainer, const sb_sampler *sampler) SB_MUST_USE;
sb_status sb_trainer_allocate(sb_trainer *trainer, int64_t batch_samples) SB_MUST_USE;

// One line, which may quote a stranger's run file.
typedef void sb_notice_callback(void *context, const char *notice);
// Tells how much memory was taken, for what, and what is recomputed.
void sb_report_memory(const sb_trainer *trainer, sb_notice_callback *notify, void *context);

static inline int64_t sb_sample_floats(const sb_trainer *trainer) {
    return sb_shape_count(&trainer->config->graph.nodes[SB_INPUT_NODE].shape);
}

static inline float *sb_gradient_slot(const sb_trainer *trainer, int slot) {
    return trainer->slots + slot * trainer->slot_floats;
}

// Adds that much of SB_REGION_OTHER_GRADIENTS to SB_REGION_GRADIENTS, off the record.
void sb_write_gradient_addition(sb_program *program, int64_t floats);

// A short batch may have fewer samples than there are shards; then it has as many shards as samples.
static inline int64_t sb_shard_count(const sb_trainer *trainer, int64_t batch_samples) {
    return sb_min(trainer->config->shards, batch_samples);
}

sb_pass_kind sb_shard_kind(const sb_trainer *trainer, int64_t batch_samples, int64_t shard);
// Written and planned on first use, and kept. A step's passes stay until it is over.
sb_status sb_trainer_pass(sb_trainer *trainer, sb_pass_kind kind, sb_pass **pass) SB_MUST_USE;
// Puts the batch where passes read it.
sb_status sb_trainer_take_batch(sb_trainer *trainer, const sb_batch *batch) SB_MUST_USE;
// Runs a pass on its samples from `first`.
sb_status sb_trainer_run_pass(sb_trainer *trainer, sb_pass *pass, int64_t first) SB_MUST_USE;
// How many tensors a step with a batch of that size puts on record.
sb_status sb_trainer_count_tensors(sb_trainer *trainer, int64_t batch_samples, int64_t *count) SB_MUST_USE;
// The most fingerprints and values that such a step posts.
sb_status sb_trainer_count_letters(sb_trainer *trainer, int64_t batch_samples, int64_t *count) SB_MUST_USE;

// One attempted update, which the witness has begun. SB_NOT_FINITE names the op; the step is on record even then.
sb_status sb_train_step(sb_trainer *trainer, const sb_batch *batch) SB_MUST_USE;
// Takes the step's gradient again, while the witness looks for the first NaN.
sb_status sb_search_gradient(sb_trainer *trainer, const sb_batch *batch) SB_MUST_USE;

enum { SB_TOP_CLASSES = 5 };

typedef struct {
    double accuracy, loss;
    double top5; // the share of labels that are among the SB_TOP_CLASSES best scores
} sb_evaluation;

// Over the test or the validation split. In a crew, only rank 0 gets the result.
sb_status sb_evaluate(sb_trainer *trainer, const sb_sampler *sampler, sb_data_split split, sb_evaluation *result)
    SB_MUST_USE;

// As safetensors, with PyTorch's names and layouts. With a NULL path, only the digest is taken.
sb_status sb_save_weights(sb_trainer *trainer, const char *path, sb_digest *digest) SB_MUST_USE;
