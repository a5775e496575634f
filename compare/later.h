// Independent causes behind the first root. Every tensor differs by then, so only what rounding cannot touch is looked
// at: seeds, samples, data digests, layers and optimizer settings. Private to compare/.
#pragma once

#include "compare/scene.h"

// The root is already the verdict's first finding, and `at` is its step.
sb_status sb_find_later_causes(sb_verdict *verdict, const sb_alignment *alignment, const sb_scene *at) SB_MUST_USE;
