// What a run file says about the machine and this build. People share these files, so it holds no user name, no host
// name, and only the environment variables on a short list.
#pragma once

#include "base/entries.h"

const char *sb_version(void);

void sb_describe_machine(sb_arena *arena, sb_entries *environment);
// An engine run's environment in a few words: "AMD EPYC 7B13, avx2, 8 threads".
const char *sb_summarize_machine(sb_arena *arena, const sb_entries *environment);
