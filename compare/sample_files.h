// The sample files in which two runs' copies of a data set differ. Private to compare/.
#pragma once

#include "compare/verdict.h"

// Adds them to the verdict's differences, ahead of the data's digests, and with the same roles.
sb_status sb_compare_sample_files(sb_verdict *verdict) SB_MUST_USE;

// The reason, followed by a count of the training files that differ, if any do.
const char *sb_count_other_files(sb_verdict *verdict, const char *reason);

// If the runs read other files for the same sample numbers in this step, says so, and cites those first.
void sb_cite_files_of_batch(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding);
