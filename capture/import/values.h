// Logged numbers, and how far printing may have moved each. Private to capture/import/.
#pragma once

#include "capture/record.h"

// The least that a format prints. Trailing zeros are often dropped, so the text alone would understate it.
typedef struct {
    int digits;   // significant ones
    int decimals; // after the point
} sb_printing;

enum { SB_ANY_DECIMALS = 60 };
#define SB_AS_PRINTED ((sb_printing){0, 0})
// Python's repr() is exact, but a spreadsheet may have saved the file since.
#define SB_IN_FULL ((sb_printing){7, SB_ANY_DECIMALS})

enum { SB_STEP_AT_THE_END = -1 }; // for an evaluation whose log does not say when it was made

typedef struct {
    sb_metric_record metric;
    sb_printing printed, least;
    bool is_cut; // its last digits may be missing
    int64_t order;
} sb_value;

typedef struct {
    sb_value *items;
    int64_t count, capacity;
} sb_values;

// Fills in the number and how it was printed. NaN and infinities are numbers.
bool sb_value_parse(const char *text, sb_value *value);
void sb_values_add(sb_arena *arena, sb_values *values, sb_value value);
// By step and then name. Of those that share both, the last stays.
void sb_values_sort(sb_values *values);
// Sorts, and works out each value's rounding from all of that name.
void sb_values_settle(sb_values *values);
