// What `check` is to run, worked out from the options and the reference before anything is run.
#pragma once

#include "cli/rerun.h"

typedef struct {
    sb_run *reference; // NULL if --update is to make the first; the plan's owner closes it
    bool updates;
    int64_t first, end; // the steps to compare
    cli_rerun rerun;
    const char *kept_path, *kept_stem; // where the new run goes, if it is kept
} cli_check_plan;

sb_status cli_plan_check(cli_job *job, cli_check_plan *plan) SB_MUST_USE;
