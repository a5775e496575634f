// Engine runs whose steps agree, and that early stopping ended in different ways. Private to compare/.
#pragma once

#include "compare/verdict.h"

// Adds a finding if only one run's patience ran out, or they kept the weights of different steps.
sb_status sb_explain_stopping(sb_verdict *verdict, bool to_the_end) SB_MUST_USE;
