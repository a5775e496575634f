// Turns an alignment into findings. Private to compare/.
#pragma once

#include "compare/align.h"

// The first root, and behind it the causes that rounding cannot hide.
sb_status sb_explain_divergence(sb_verdict *verdict, const sb_alignment *alignment) SB_MUST_USE;
// For runs that trained alike and evaluated differently.
sb_status sb_explain_metric(sb_verdict *verdict, const sb_alignment *alignment) SB_MUST_USE;
// A note on tensors that differ and reached nothing.
sb_status sb_explain_hidden(sb_verdict *verdict, int64_t step) SB_MUST_USE;
