// Makes one run of the files that were read. Private to capture/import/.
#pragma once

#include "capture/import/sources.h"

// The file that leads gives the unit of steps, and its launches are the ones that `launch_number` counts. Each of the
// others adds what is missing, from the launch that fits. What was taken goes into the sources' remarks.
sb_status sb_merge_sources(sb_sources *sources, int64_t launch_number, const sb_log **leader, sb_launch *run)
    SB_MUST_USE;
