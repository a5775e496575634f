// An op cut out of a training: its launches, over a copy of all the memory that they touch. It can be run any number of
// times, on any backend or in float64, and always starts from the same bits.
#pragma once

#include "engine/graph/program.h"

// All that it points to lives in the arena that it was made with, but for the texts of the wishes.
typedef struct {
    float *memory; // layouts, overlaps and alignments are as they were in the training
    int64_t elements;
    sb_instruction *instructions; // of which the launches and wishes hold
    sb_tensor *outputs;
    int64_t instruction_count, output_count;
} sb_isolated_op;

// The op is about to run on `backend`, and has its addresses.
sb_status sb_isolate_op(sb_arena *arena, const sb_backend *backend, const sb_program_op *op, sb_isolated_op *isolated)
    SB_MUST_USE;

// These fill outputs[i] with the elements of output i, in logical order. `kernels` gets one for each launch.
sb_status sb_run_isolated(const sb_isolated_op *op, const sb_backend *backend, bool pinned, sb_kernel *kernels,
                          void *const *outputs) SB_MUST_USE;
sb_status sb_run_isolated_in_float64(const sb_isolated_op *op, double *const *outputs) SB_MUST_USE;
