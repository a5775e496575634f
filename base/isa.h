// The instruction sets that have kernels, and which of them this CPU runs.
#pragma once

#include <stdbool.h>

typedef enum { SB_ISA_SCALAR, SB_ISA_AVX2, SB_ISA_AVX512, SB_ISA_NEON, SB_ISA_COUNT } sb_isa;

extern const char *const sb_isa_names[SB_ISA_COUNT + 1]; // ends with NULL

bool sb_isa_available(sb_isa isa);
sb_isa sb_isa_best(void);
// The cores that this process may use: its affinity mask, or its container's quota if that is less.
int sb_usable_cores(void);
// The same, whatever the mask.
int sb_host_cores(void);
