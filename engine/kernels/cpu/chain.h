// The CPU's way to hold maps and fingerprints back, and run them together.
#pragma once

#include "engine/kernels/cpu/cpu.h"

// Empty; NULL if there is no memory. Release it with sb_free.
sb_chain *sb_chain_create(void);

extern const sb_deferral sb_cpu_deferral;
