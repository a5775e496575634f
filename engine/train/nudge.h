// Moves each starting weight by one ULP, to measure how far rounding can move a training.
//
// Way 1 moves all away from zero, way 2 all toward it, and any other way each by a hash of its bits. Zeros stay: their
// neighbours are denormal, and no rounding leads there. python/samebits/_torch/nudge.py does the same.
#pragma once

#include "engine/train/trainer.h"

sb_status sb_nudge_weights(const sb_trainer *trainer) SB_MUST_USE;
