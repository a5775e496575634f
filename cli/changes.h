// The changes that `vary` makes, each worked out from what the unchanged run has recorded.
#pragma once

#include "capture/reader.h"

#define CLI_HASH_SEED "PYTHONHASHSEED"

typedef struct {
    const char *from, *to;
    const char *excuse; // if set, it cannot be tried, and the rest is empty
    sb_entries variables, options;
    const char *witness;   // a key of the environment that shows whether it took effect; or NULL
    bool follows_previous; // it comes on top of the change before, and is held against that run
} cli_change;

typedef struct {
    const char *name;
    // `attempt` counts from 0.
    sb_status (*plan)(sb_arena *arena, sb_run *base, int attempt, cli_change *change);
    int attempts; // while nothing differs
} cli_change_kind;

extern const cli_change_kind cli_change_kinds[]; // they end with a zeroed one
