// The causes that the records can show. Each function looks for evidence of one kind; if there is some, it fills in the
// finding's cause, reason, evidence and advice, and returns true. Private to compare/.
#pragma once

#include "compare/localize.h"
#include "compare/verdict.h"

sb_finding sb_finding_at(int64_t step, sb_phase phase);
// Keeps the findings in order, and marks the differences that this one cites.
sb_status sb_add_finding(sb_verdict *verdict, sb_finding finding) SB_MUST_USE;

bool sb_blame_seed(sb_verdict *verdict, sb_finding *finding);
bool sb_blame_batch_size(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding);
// Other samples in the batch.
bool sb_blame_samples(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding);
// Other values for the samples.
bool sb_blame_content(sb_verdict *verdict, sb_finding *finding);
bool sb_blame_shards(sb_verdict *verdict, sb_finding *finding);
// Another model. With a layer's name, only that layer's arguments.
bool sb_blame_model(sb_verdict *verdict, const char *layer, sb_finding *finding);
bool sb_blame_rate(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding);
bool sb_blame_optimizer(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding);
// The last resort, when inputs and settings are the same: the kernel, a race or the hardware. `op` may be NULL.
void sb_blame_machine(sb_verdict *verdict, const sb_op_record *op, sb_finding *finding);

// Adds a difference that is not among the verdict's, such as a value at one step.
void sb_cite_values(sb_verdict *verdict, sb_finding *finding, const char *key, const char *a, const char *b);
