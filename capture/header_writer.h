// Writes what describes a run as a whole, at its start and at its end. Private to capture/.
#pragma once

#include "capture/database.h"
#include "capture/record.h"

// A stretch goes by its first step.
sb_status sb_write_header(sb_database *database, const sb_run_header *header, int64_t stretch) SB_MUST_USE;
sb_status sb_write_ending(sb_database *database, const sb_run_ending *ending, int64_t stretch, int64_t steps,
                          const sb_digest *chain) SB_MUST_USE;
