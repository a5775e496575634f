// The settings of several runs side by side. Private to compare/many/.
#pragma once

#include "compare/differences.h"
#include "compare/many/division.h"

// All that differs between the runs, with a value for each. The tree must be complete.
sb_status sb_list_all_differences(sb_grouping *grouping) SB_MUST_USE;
// Those that separate the sides. The split's branches must have their verdicts.
sb_status sb_list_separating_settings(sb_grouping *grouping, const sb_division *division, sb_split *split) SB_MUST_USE;

// To any of these splits.
sb_relevance sb_relevance_of(const sb_grouping *grouping, sb_split *const *splits, int count,
                             const sb_difference *setting);
bool sb_is_evidence_of(const sb_difference *evidence, const char *section, const char *key); // of that setting
