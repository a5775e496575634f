// Copies on the host of what one op read and wrote, as a dump holds them.
#pragma once

#include "base/safetensors.h"
#include "engine/graph/program.h"

// A zeroed one is empty.
typedef struct {
    sb_arena arena;
    sb_named_tensor *items; // the inputs, then the outputs
    int input_count, output_count;
} sb_op_tensors;

// Before the op runs. An input that it overwrites is called "NAME.before".
sb_status sb_copy_inputs(sb_op_tensors *tensors, const sb_backend *backend, const sb_program_op *op) SB_MUST_USE;
// After it has run.
sb_status sb_copy_outputs(sb_op_tensors *tensors, const sb_backend *backend, const sb_program_op *op) SB_MUST_USE;
sb_status sb_save_op_tensors(const sb_op_tensors *tensors, const char *path) SB_MUST_USE;
void sb_op_tensors_release(sb_op_tensors *tensors);

// "STEM.step3.conv1.forward", and then ".shard1" unless the shard is -1.
const char *sb_dump_stem(sb_arena *arena, const char *stem, int64_t step, const sb_program_op *op, int shard);
