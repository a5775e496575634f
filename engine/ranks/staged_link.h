// A link for a GPU's memory over one for the host's: for ranks that share a card, or of which some have none.
#pragma once

#include "engine/ranks/ranks.h"

// Borrows the backend and the ranks.
sb_status sb_staged_link(const sb_backend *gpu, const sb_ranks *ranks, sb_link **link) SB_MUST_USE;
