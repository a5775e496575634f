// Which of the launches in a file make up the run. Private to capture/import/.
#pragma once

#include "capture/import/log.h"

// The launch with that number; or for 0 the last that trained, which the folder's checkpoints come from.
sb_status sb_launch_choose(const sb_log *log, int64_t number, const sb_launch **launch) SB_MUST_USE;
int64_t sb_count_trainings(const sb_log *log); // the launches that reached their training loop

// The launch of another file that has the same values, or failing any in common its last. NULL if they contradict each
// other, which *conflict then shows.
const sb_launch *sb_launch_match(const sb_log *log, const sb_launch *run, const sb_metric_record **conflict);

// A launch together with those that it resumed. It has the settings of the first, since those decide the early steps.
sb_launch sb_launch_join(sb_log *log, const sb_launch *last);
// "launch 7 of 9, which resumes launch 5; launches 1 and 2 trained too"; "" for a file's only one.
const char *sb_launch_describe(const sb_log *log, const sb_launch *launch);
