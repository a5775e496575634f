// Lines up the layers of two configs. Names will not do for that: one inserted layer renumbers all later ones of its
// kind. Private to compare/.
#pragma once

#include "compare/verdict.h"

// A failure is remembered by the arena.
void sb_pair_layers(sb_arena *arena, sb_run *const run[2], sb_layer_list layers[2]);
// One inserted, removed or moved layer is one difference, whatever it does to the numbers and names of the rest.
void sb_add_layer_differences(sb_arena *arena, const sb_layer_list layers[2], sb_differences *list);

// A place in run `side`, such as "conv2" or "conv2.weight", under a name that is equal in both runs only where the
// layers are paired.
const char *sb_paired_place(sb_arena *arena, const sb_layer_list layers[2], int side, const char *place);
