// Unpacks the record that every step has. Private to capture/.
#pragma once

#include "capture/reader.h"

// Recomputes the chain, and fills in the run's steps, digest, weights and last loss.
sb_status sb_run_check_steps(sb_run *run) SB_MUST_USE;
