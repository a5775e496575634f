// Lists of patterns that pick parameters by name. A pattern is a shell's wildcard pattern, and takes in all below what
// it matches: "layer[12]" picks "layer1.0.bn1.bias", and so does "*.bias".
#pragma once

#include "base/schema.h"

// A zeroed list picks nothing.
typedef struct {
    const sb_yaml *const *items; // scalars
    int64_t count;
    const char *path; // for errors
} sb_patterns;

// Reads one pattern, a list of them, or null. They go on the schema's list as PATH.0, PATH.1 and so on.
sb_status sb_read_patterns(sb_schema *schema, const sb_yaml *node, const char *path, const char *role,
                           sb_patterns *patterns) SB_MUST_USE;

bool sb_pattern_picks(const char *pattern, const char *name);
bool sb_patterns_pick(const sb_patterns *patterns, const char *name);
// Refuses a pattern that picks none of the names, which end with NULL. `what` is a word for one of them.
sb_status sb_check_patterns(const sb_patterns *patterns, const char *const *names, const char *what) SB_MUST_USE;
