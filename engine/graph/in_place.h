// A map that writes over an input touches less memory, and finds what it writes already in cache.
#pragma once

#include "engine/graph/program.h"

// Sets `overwrites` in each temporary that a map makes from an input which nothing reads after it.
void sb_offer_in_place(sb_program *program);
