// What a run file says about the machine and this build. People share these files, so it holds no user name, no host
// name, and only the environment variables on a short list.
#pragma once

#include "base/entries.h"

const char *sb_version(void);

void sb_describe_machine(sb_arena *arena, sb_entries *environment);
