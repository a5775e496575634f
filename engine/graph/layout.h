// Gives each temporary a place that it shares only with those that are never alive at the same time, or that it
// overwrites.
#pragma once

#include "engine/graph/program.h"

// Sets the offsets, and `bytes` to where the highest ends.
sb_status sb_lay_out(sb_temporary *temporaries, int64_t count, int64_t *bytes) SB_MUST_USE;
