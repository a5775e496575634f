// Reads which steps were taken on which machine. Private to capture/.
#pragma once

#include "capture/reader.h"

// Fills in the stretches and the header's environment. The steps and the kernels must have been read.
sb_status sb_run_read_stretches(sb_run *run) SB_MUST_USE;
