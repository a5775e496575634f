// The comparison of two PyTorch runs. Private to compare/.
#pragma once

#include "compare/verdict.h"

// Sets the verdict's offsets.
sb_status sb_find_offsets(sb_verdict *verdict) SB_MUST_USE;
// Fills in the findings, growth, notes and what is the same, and sets first_step and steps_compared.
sb_status sb_compare_pytorch(sb_verdict *verdict, int64_t first, int64_t end, bool to_the_end) SB_MUST_USE;
