// Fits a planned program into less memory, by dropping temporaries and repeating the launches that made them. A repeat
// is an op without inputs or outputs, which no observer sees. It has the first launch's kernel and draws, and so its
// bits. All other ops stay, in their order.
#pragma once

#include "engine/graph/program.h"

// Both count temporaries and workspace, as sb_program_bytes does. A program may be fitted again, to less.
sb_status sb_program_least_bytes(sb_program *program, int64_t *bytes) SB_MUST_USE;
// Succeeds for any room from that least up. It moves the ops, so nothing may point at them.
sb_status sb_program_fit(sb_program *program, int64_t room) SB_MUST_USE;
