// Tells a command that ran again from one that found an earlier run's checkpoint and went on from it.
#pragma once

#include "capture/reader.h"

// *sign is what shows that `later` did, in its arena, or NULL. If that `is_likely`, it is sign enough that `later`
// loads weights and `earlier` does not.
sb_status sb_find_sign_of_resume(sb_run *earlier, sb_run *later, bool is_likely, const char **sign) SB_MUST_USE;
