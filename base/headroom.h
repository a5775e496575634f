// How much more memory this process can fill before the system swaps or kills it.
#pragma once

#include <stdint.h>

// The least of what the machine has available and what each enclosing cgroup (v1 or v2) has left; INT64_MAX if none of
// them says. `root` is the folder that holds proc/ and sys/: "" for this machine.
int64_t sb_memory_headroom(const char *root);
