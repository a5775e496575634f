// What several runs that agree say of one that does not. Private to compare/many/.
#pragma once

#include "compare/many/division.h"

// The tree must be complete. A file that was given twice has one vote.
int sb_find_odd_one_out(const sb_grouping *grouping, const sb_forks *forks);
// If the odd one out departs from its twins where nothing on record allows it to, its finding becomes `hardware`.
void sb_judge_by_twins(sb_grouping *grouping, const sb_forks *forks);
