// The floating-point state of a thread. Any library in the process may have turned on flush-to-zero or another
// rounding mode, so code that decides bits runs between sb_fpu_enter and sb_fpu_leave.
#pragma once

#include <stdint.h>

typedef uint64_t sb_fpu_state;

// Selects round-to-nearest-even, with denormals kept and no traps. Returns the state it found.
sb_fpu_state sb_fpu_enter(void);
void sb_fpu_leave(sb_fpu_state found);
