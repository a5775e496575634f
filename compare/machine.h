// The last resort, when inputs and settings are the same: the cause is the precision, the kernel, a race or the
// hardware. Private to compare/.
#pragma once

#include "compare/scene.h"

// For the op at the scene's root, which both runs have.
void sb_blame_machine_at_root(sb_verdict *verdict, const sb_scene *at, sb_finding *finding);
// For some op in the finding's phase. `at` is NULL for an evaluation.
void sb_blame_machine_in_phase(sb_verdict *verdict, const sb_scene *at, sb_finding *finding);
// Whether only one run uses TF32 for some work in the finding's phase. That shows behind a root too.
bool sb_blame_tf32(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding);
