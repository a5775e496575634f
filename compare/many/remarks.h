// Gathers the notes and the coverage of the verdicts on several pairs, and says each thing once. Private to
// compare/many/.
#pragma once

#include "compare/many/grouping.h"

// A zeroed list is empty. It lives in the grouping's arena.
typedef struct {
    struct sb_remark *items;
    int64_t count, capacity;
} sb_remarks;

// `lines` are from the verdict on those two runs, and are copied.
sb_status sb_gather_remarks(sb_grouping *grouping, sb_remarks *remarks, const sb_lines *lines, const int pair[2])
    SB_MUST_USE;
// A failure is remembered by the arena.
void sb_state_remarks(sb_grouping *grouping, const sb_remarks *remarks, sb_lines *lines);
