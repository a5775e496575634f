// Runs the user's command as a shell would: with our streams, the signals that are sent to us, and its exit status.
#pragma once

#include <sys/types.h>

#include "base/memory.h"

enum { EXIT_NOT_RUNNABLE = 126, EXIT_NOT_FOUND = 127 };

typedef struct {
    pid_t pid;
    bool ended;
    int status; // as waitpid gives it
} cli_child;

// 0 if there is a program of that name; otherwise the shell's exit status, with the error set.
int cli_check_program(sb_arena *arena, const char *name);

// `words` ends with NULL. There is one child at a time.
sb_status cli_child_start(const char *const *words, cli_child *child) SB_MUST_USE;
// The same for a function of ours, in a process whose environment and libraries it may spoil. It waits, and passes on
// the function's failure. The child's stdout and stderr go to `output`.
sb_status cli_child_call(sb_status (*function)(void *context), void *context, int output) SB_MUST_USE;
bool cli_child_has_ended(cli_child *child, bool wait);
// Whether it ended by, or after, a request to stop such as Ctrl-C.
bool cli_child_was_interrupted(const cli_child *child);
bool cli_is_asked_to_stop(void); // since the first child was started
// Returns its exit status, or dies of the signal that killed it.
int cli_child_pass_on(const cli_child *child);
