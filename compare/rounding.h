// Whether all that parts two runs can be rounding, as far as their records show.
#pragma once

#include "compare/verdict.h"

// *doubt says why not, in the verdict's arena; or is NULL. `may_race`: the training need not repeat on one machine.
sb_status sb_doubt_rounding(sb_verdict *verdict, bool may_race, const char **doubt) SB_MUST_USE;
