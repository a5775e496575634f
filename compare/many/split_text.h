// The splits in words. Private to compare/.
#pragma once

#include "compare/many/grouping.h"

enum { SB_MOST_SETTINGS = 5, SB_MOST_VALUES = 5 }; // in one list

// The earliest in full, for as long as there is room on a screen; then a line for each of a few more.
void sb_write_splits(sb_page *page, const sb_grouping *grouping);

const char *sb_place_of_split(sb_page *page, const sb_split *split);                  // "step 3, forward, conv1 (conv)"
const char *sb_setting_in_brief(sb_page *page, const sb_setting *setting, int count); // "seed (5 | 6 | 7)"
const char *sb_and_more(sb_page *page, const char *list, int64_t more);               // just `list`, if there are none
