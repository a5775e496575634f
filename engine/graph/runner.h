// Runs planned programs, one at a time, in memory that they all share. It knows an observer, and nothing of run files.
#pragma once

#include "engine/graph/program.h"

// Called after each op that has outputs, while they and its inputs can be read. A failure stops the program.
typedef sb_status sb_observer(void *context, const sb_program *program, const sb_program_op *op);

typedef struct {
    const sb_backend *backend;
    sb_observer *observe; // may be NULL
    void *observer_context;

    // The caller sets these before a run.
    void *region[SB_REGION_COUNT];
    int64_t step, first_sample;

    char *memory; // owned: the temporaries, then the workspace
    int64_t memory_bytes;
} sb_runner;

// Plans the program, and makes sure that the memory is large enough for it.
sb_status sb_runner_prepare(sb_runner *runner, sb_program *program) SB_MUST_USE;
sb_status sb_runner_run(sb_runner *runner, sb_program *program) SB_MUST_USE;
// The value with its address. A temporary's is good until the next program is prepared or run.
sb_tensor sb_runner_tensor(const sb_runner *runner, const sb_program *program, sb_value value);
void sb_runner_release(sb_runner *runner);
