// Runs a user's command with the recorder in every Python that it starts, and writes what they send.
#pragma once

#include "cli/child.h"
#include "cli/recording.h"

typedef struct {
    cli_child child; // which has ended
    int64_t steps;   // -1 if the recording failed
} cli_recorded;

// Fails only if the command was never started: once it runs, a failure to record is a warning. It leaves the
// recorder's variables in the environment.
sb_status cli_run_recorder(sb_arena *arena, const cli_recording *recording, const char *const *command,
                           cli_recorded *result) SB_MUST_USE;
