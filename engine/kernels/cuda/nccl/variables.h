// The environment variables by which NCCL is steered: those that we set, and those that go on record.
#pragma once

#include "engine/kernels/backend.h"

enum { SB_NCCL_MOST_DEFAULTS = 3 };

// The names of those that we have set.
typedef struct {
    const char *names[SB_NCCL_MOST_DEFAULTS];
    int count;
} sb_nccl_defaults;

// Sets what the mode needs, but nothing that has a value already.
sb_status sb_nccl_set_defaults(sb_mode mode, sb_nccl_defaults *set) SB_MUST_USE;
void sb_nccl_unset_defaults(const sb_nccl_defaults *set);

void sb_nccl_describe_variables(const char *role, sb_arena *arena, sb_entries *environment);
