// Takes people's names and credentials out of text that goes into a run file. Private to capture/import/.
#pragma once

#include "base/entries.h"

// Adds the names of the users whose home folders the text mentions. They also turn up in paths such as /scratch/NAME.
void sb_find_users(sb_arena *arena, const char *text, sb_entries *users);
// Also writes Windows paths with slashes, so that they can equal those of Linux.
const char *sb_make_anonymous(sb_arena *arena, const sb_entries *users, const char *text);
