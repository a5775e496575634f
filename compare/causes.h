// The causes that the records can show. Each function looks for evidence of one kind; if there is some, it fills in the
// finding's cause, reason, evidence and advice, and returns true. Private to compare/.
#pragma once

#include "compare/localize.h"
#include "compare/verdict.h"

sb_finding sb_finding_at(int64_t step, sb_phase phase);
// Keeps the findings in order, and marks the differences that this one cites.
sb_status sb_add_finding(sb_verdict *verdict, sb_finding finding) SB_MUST_USE;
bool sb_is_cited(const sb_verdict *verdict, const char *key); // by any finding so far

bool sb_blame_seed(sb_verdict *verdict, sb_finding *finding);
bool sb_blame_batch_size(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding);
// Other samples in the batch.
bool sb_blame_samples(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding);
// Other values for the samples.
bool sb_blame_content(sb_verdict *verdict, sb_finding *finding);
bool sb_blame_shards(sb_verdict *verdict, sb_finding *finding);
// Of the layer with this name in the first run; of any, for NULL.
bool sb_blame_arguments(sb_verdict *verdict, const char *layer, sb_finding *finding);
// Layers that only one run has, or other connections.
bool sb_blame_layers(sb_verdict *verdict, sb_finding *finding);
// Either of those, when the ops or the shapes are seen to differ.
bool sb_blame_model(sb_verdict *verdict, sb_finding *finding);
bool sb_blame_names(sb_verdict *verdict, sb_finding *finding);
// Any of the above, when only the configs are there to go by.
bool sb_blame_config_of_model(sb_verdict *verdict, sb_finding *finding);
bool sb_blame_weights(sb_verdict *verdict, sb_finding *finding);
bool sb_blame_frozen(sb_verdict *verdict, sb_finding *finding);
// The same from the configs alone. Freezing shows in the first backward pass or never, so the finding moves there.
bool sb_blame_config_of_frozen(sb_verdict *verdict, sb_finding *finding);
bool sb_blame_rate(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding);
bool sb_blame_optimizer(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding);

// "differs by about 3e-08 of its norm"; the size is NaN if it is not known.
const char *sb_describe_gap(sb_arena *arena, double size);

// Returns true.
bool sb_conclude(sb_finding *finding, sb_cause cause, const char *reason, const char *advice);
// Cite the differences of one role, or those of them that belong to `owner` or whose key ends in `suffix`, and say
// whether there were any.
bool sb_cite(sb_verdict *verdict, sb_finding *finding, const char *role);
bool sb_cite_some(sb_verdict *verdict, sb_finding *finding, const char *role, const char *owner, const char *suffix);
// Adds a difference that is not among the verdict's, such as a value at one step.
void sb_cite_values(sb_verdict *verdict, sb_finding *finding, const char *key, const char *a, const char *b);
