// The observer of a training run. It fingerprints what ops put out, gathers a step's record, notices the first NaN, and
// saves the tensors that were asked for. It only reads, so it cannot change a bit.
#pragma once

#include "capture/detail.h"
#include "capture/writer.h"
#include "engine/data/dataset.h"
#include "engine/graph/mailbox.h"
#include "engine/graph/runner.h"
#include "engine/train/op_tensors.h"

// --dump STEP:OP
typedef struct {
    int64_t step;
    const char *place;
} sb_dump;

// An output whose fingerprint is in the mailbox.
typedef struct {
    const sb_program_op *op;
    const sb_op_output *output;
    sb_stage stage;
    int shard;
    sb_keep keep;
    int64_t ticket;
} sb_sighting;

typedef struct sb_witness sb_witness;

// Follows a training op by op. A failure of any call ends the training with it. Ops without outputs are left out.
typedef struct {
    void *context;
    sb_status (*begin)(void *context, const sb_dataset *dataset); // once the graph is built
    sb_status (*before_op)(void *context, const sb_witness *witness, const sb_program_op *op);
    sb_status (*after_op)(void *context, const sb_witness *witness, const sb_program_op *op);
    sb_status (*after_step)(void *context, const sb_witness *witness); // whose trace has the hashes of every op
} sb_inspector;

struct sb_witness {
    sb_mailbox mailbox;
    const sb_inspector *inspector; // may be NULL
    sb_writer *writer;             // NULL if nothing is recorded
    const sb_dump *dumps;
    int dump_count;
    const char *dump_stem; // dumps are named STEM.step3.conv1.forward.safetensors
    bool replaces_files;
    bool names_shards;
    bool reports;         // to rank 0, which has the writer, and sees for itself all that is no shard's
    sb_op_tensors dumped; // of the op that is running

    // In a reference of an exact run, whose kernels are all alike and would otherwise be most of the file.
    bool lists_few_kernels;
    int64_t listed[SB_PHASE_COUNT][2];

    // Where the run is; the trainer keeps these up to date.
    sb_stage stage;
    int shard;
    int64_t samples;      // of the pass
    bool is_like_earlier; // the pass, but for its canvas

    // The step so far.
    sb_keep keep;
    sb_step_record record;
    sb_trace trace;
    sb_arena arena;
    sb_sighting *sightings;
    int64_t sighting_count, sighting_capacity, settled;
    bool searching;         // a step is being repeated only to find its first NaN
    sb_sighting non_finite; // the first; its op is NULL if all that was settled is finite
    int64_t non_finite_count;
    bool state_is_finite; // gradients and weights
};

// Forgets the last step, but for its chain.
void sb_witness_begin_step(sb_witness *witness, int64_t step, sb_keep keep);
sb_previewer sb_witness_preview;
sb_observer sb_witness_observe;
// Takes in a shard that another rank ran, whose letters are in the mailbox from *ticket on.
sb_status sb_witness_adopt(sb_witness *witness, const sb_program *program, int shard, int64_t *ticket) SB_MUST_USE;
// Collects the mail, and takes the sightings before `end` into the step. Any others stay off the record until asked
// for.
sb_status sb_witness_settle(sb_witness *witness, int64_t end) SB_MUST_USE;
// From now on every output is looked at, and none is recorded.
void sb_witness_begin_search(sb_witness *witness);
// Extends the chain, and writes the step.
sb_status sb_witness_end_step(sb_witness *witness) SB_MUST_USE;
void sb_witness_release(sb_witness *witness);

sb_kernel_record sb_describe_kernel(const sb_program_op *op, const sb_instruction *instruction, int64_t samples);
// No shape changes an exact kernel's bits, so those are left out of a pass that is like an earlier one.
sb_status sb_witness_add_kernel(sb_witness *witness, sb_kernel_record kernel, bool is_like_earlier) SB_MUST_USE;

// "STEM.safetensors", or without `replace` the first of "STEM.2.safetensors" and so on that is not taken.
const char *sb_safetensors_path(sb_arena *arena, const char *stem, bool replace);
