// The last resort, when inputs and settings are the same: the cause is the precision, the kernel, a race or the
// hardware. Private to compare/.
#pragma once

#include "compare/scene.h"

// For the op at the scene's root, which both runs have.
void sb_blame_machine_at_root(sb_verdict *verdict, const sb_scene *at, sb_finding *finding);
// For some op in the finding's phase. `at` is NULL for an evaluation.
void sb_blame_machine_in_phase(sb_verdict *verdict, const sb_scene *at, sb_finding *finding);
