// Runs a training again, for `check`, `vary` and `noise`: a config, a user's command, or the config in a run file.
// Each run has a process, and a name in a scratch folder. Nothing is ever taken from a run file to be executed.
#pragma once

#include "cli/training.h"

typedef struct {
    cli_arguments *arguments;
    const char *config;    // a path or an example's name; NULL with a command
    const char *reference; // the run file whose config is taken if neither is given
    const char *folder;
    const char *mode; // of a command, unless --exact says otherwise; NULL for native
    bool is_quiet;    // what the runs print is shown only if they fail
    bool has_out;     // the command has {out}
    int count;        // of runs so far
} cli_job;

typedef struct {
    const char *name;
    cli_recording recording; // its path and stem are filled in
    sb_entries variables;    // of the environment
    sb_entries options;      // added to those that were typed

    // Called in the run's own process, and may set `recording.onlooker`.
    sb_status (*prepare)(void *context, cli_recording *recording);
    void *context;
} cli_rerun;

// Checks what was typed, and warns of a command without {out}. On failure too, the job must be ended.
sb_status cli_job_start(cli_job *job) SB_MUST_USE;
void cli_job_end(cli_job *job);

// Gives the run, under its name, even if the training failed. The caller closes it.
sb_status cli_job_run(cli_job *job, cli_rerun *rerun, sb_run **run) SB_MUST_USE;
// An error unless the run is complete and has steps.
sb_status cli_expect_complete(const cli_job *job, const cli_rerun *rerun, const sb_run *run) SB_MUST_USE;
// An error if `later` went on from what `earlier` has left. `is_likely` is as in compare/resumed.h.
sb_status cli_expect_fresh_start(const cli_job *job, sb_run *earlier, sb_run *later, bool is_likely) SB_MUST_USE;

sb_status cli_refuse_resume(const cli_job *job, const sb_run *run, const char *sign) SB_MUST_USE; // that error

// Copies those of the run's safetensors files whose names go on with `prefix`, to names that begin with `stem`. Without
// --force, a name that is taken gets a number. Their paths are added to `kept`, which may be NULL.
sb_status cli_keep_tensors(const cli_job *job, const cli_rerun *rerun, const char *prefix, const char *stem,
                           sb_entries *kept) SB_MUST_USE;
