// Keeps the user's name out of files that are shared.
#pragma once

#include "base/memory.h"

// Text that may hold paths, without the user's name: the home folder becomes "~", the name elsewhere "USER".
const char *sb_anonymous_path(sb_arena *arena, const char *path);
// What such a path was, if it was this user's: each "USER" becomes their name.
const char *sb_personal_path(sb_arena *arena, const char *path);
