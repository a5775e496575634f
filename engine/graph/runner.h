// Runs planned programs, one at a time, in memory that they all share. It knows an observer, and nothing of run files.
#pragma once

#include "engine/graph/program.h"

// Called before each op, whose values and launches then have their addresses. A failure stops the program.
typedef sb_status sb_previewer(void *context, const sb_program_op *op);
// Called after each op that has outputs, while they can be read through engine/kernels/transfer.h. The workspace is
// enough to fingerprint any of them.
typedef sb_status sb_observer(void *context, const sb_program *program, const sb_program_op *op, void *workspace);

typedef struct {
    const sb_backend *backend;
    const sb_run *pinned;  // may be NULL
    sb_previewer *preview; // may be NULL
    sb_observer *observe;  // may be NULL
    void *observer_context;

    // The caller sets these before a run.
    void *region[SB_REGION_COUNT];
    int64_t step, first_sample;
    char *memory; // the backend's, for the temporaries and then the workspace

    int64_t memory_bytes; // the most that any prepared program needs
} sb_runner;

// Plans the program. Once there is memory, it is fitted to that.
sb_status sb_runner_prepare(sb_runner *runner, sb_program *program) SB_MUST_USE;
sb_status sb_runner_run(sb_runner *runner, sb_program *program) SB_MUST_USE;
// The value with its address. A temporary's is good until the next program is run.
sb_tensor sb_runner_tensor(const sb_runner *runner, const sb_program *program, sb_value value);
