// Changes run files as a stranger could: in their cells and rows, with the chain and the checksum set right afterwards.
// Now and then it changes their bytes, their order or the range of steps instead.
#pragma once

#include "tests/fuzz/target.h"

size_t mutate_run_files(uint8_t *bytes, size_t length, size_t room);
