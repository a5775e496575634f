// Chooses the steps whose ops the heat map shows, without reading any. Private to compare/html/.
#pragma once

#include "compare/html/subject.h"

enum { SB_MOST_COLUMNS = 64 };

typedef struct {
    int64_t steps[SB_MOST_COLUMNS]; // rising
    int count;
} sb_columns;

// Of the steps that have ops in both runs of the pair: that of the first difference and those right behind it, then
// ever fewer.
sb_status sb_choose_columns(const sb_subject *subject, sb_columns *columns) SB_MUST_USE;
