// The observer of a training run. It fingerprints what ops put out, gathers a step's record, notices the first NaN, and
// saves the tensors that were asked for. It only reads, so it cannot change a bit.
#pragma once

#include "capture/detail.h"
#include "capture/writer.h"
#include "engine/graph/runner.h"

// --dump STEP:OP
typedef struct {
    int64_t step;
    const char *place;
} sb_dump;

typedef struct {
    const sb_backend *backend;
    sb_writer *writer; // NULL if nothing is recorded
    const sb_dump *dumps;
    int dump_count;
    const char *dump_stem; // dumps are named STEM.step3.conv1.forward.safetensors
    bool replaces_files;
    bool names_shards;

    // Where the run is; the trainer keeps these up to date.
    sb_stage stage;
    int shard;

    // The step so far.
    sb_keep keep;
    sb_step_record record;
    sb_trace trace;
    sb_arena arena;
    bool searching; // a step is being repeated only to find its first NaN
    struct {
        const sb_program_op *op; // NULL if all that was looked at is finite
        const sb_op_output *output;
        int64_t count;
        int shard;
    } non_finite;
    bool state_is_finite; // gradients and weights
} sb_witness;

// Forgets the last step, but for its chain.
void sb_witness_begin_step(sb_witness *witness, int64_t step, sb_keep keep);
sb_observer sb_witness_observe;
// Extends the chain, and writes the step.
sb_status sb_witness_end_step(sb_witness *witness) SB_MUST_USE;
void sb_witness_release(sb_witness *witness);

// "STEM.safetensors", or without `replace` the first of "STEM.2.safetensors" and so on that is not taken.
const char *sb_safetensors_path(sb_arena *arena, const char *stem, bool replace);
