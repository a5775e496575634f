// The comparison of two PyTorch runs. Private to compare/.
#pragma once

#include "compare/verdict.h"

// Fills in the findings, growth, notes and what is the same, and sets first_step and steps_compared.
sb_status sb_compare_pytorch(sb_verdict *verdict, int64_t first, int64_t end, bool to_the_end) SB_MUST_USE;
