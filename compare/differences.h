// Everything that differs between two runs' descriptions, whether it matters or not. Private to compare/.
#pragma once

#include "base/text.h"
#include "compare/verdict.h"

// Roles of differences in the data, beside those that record.h gives to entries.
#define SB_ROLE_TRAIN_CONTENT "train content"
#define SB_ROLE_TRAIN_ORDER "train order" // the same samples, stored in another order
#define SB_ROLE_TEST_CONTENT "test content"
#define SB_ROLE_VALIDATION_CONTENT "validation content"
#define SB_ROLE_MODE "mode"

// How the key of a class's name begins.
#define SB_CLASS_KEY "class "

// Of a difference in that split's samples.
const char *sb_role_of_data(const char *split, bool is_of_order);

// A failure is remembered by the arena.
void sb_differences_add(sb_arena *arena, sb_differences *list, sb_difference difference);
void sb_lines_add(sb_arena *arena, sb_lines *lines, const char *line);

sb_differences sb_list_differences(sb_arena *arena, sb_run *const run[2], const sb_layer_list layers[2]);

// Between two texts of the form "key=value key=value". A setting that is idle or absent in both does not differ.
sb_differences sb_differing_words(sb_arena *arena, const char *a, const char *b);
sb_differences sb_differing_environments(sb_arena *arena, const sb_entries *a, const sb_entries *b);

static inline bool sb_are_same_values(const char *a, const char *b) {
    return a && b ? sb_equal(a, b) : a == b;
}
