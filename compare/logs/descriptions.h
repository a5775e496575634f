// What differs between what two logs say of their runs. Private to compare/logs/.
#pragma once

#include "compare/verdict.h"

#define SB_ROLE_FRAMEWORK "framework"
#define SB_ROLE_FOLDER "folder"       // the same file name in another folder, which may or may not be the same file
#define SB_ROLE_UNDECIDED "undecided" // one run's logs do not give the value, so it is never evidence

// Fills in the verdict's differences, with those that may matter first.
void sb_list_logged_differences(sb_verdict *verdict);
bool sb_has_difference_of(const sb_verdict *verdict, const char *role);

// The entry that says how the run was seeded, or NULL. A negative seed asks for a new one in every launch.
const sb_entry *sb_logged_seed(const sb_run *run);
bool sb_is_known_to_use_cpu(const sb_run *run);
