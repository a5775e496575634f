// Looking things up among a run's kernels. Private to compare/.
#pragma once

#include "capture/reader.h"

// Both are false for NULL.
bool sb_uses_tf32(const sb_kernel_record *kernel);
bool sb_is_racy(const sb_kernel_record *kernel);
// Exact kernels are all alike.
bool sb_kernels_are_alike(const sb_kernel_record *a, const sb_kernel_record *b);
bool sb_is_same_library(const sb_kernel_record *a, const sb_kernel_record *b);

// The kernel that wrote this output of an op of this step; NULL if the op has none, and only passes values on.
// `shape` is that of its first output.
const sb_kernel_record *sb_kernel_behind(const sb_run *run, const sb_step_record *step, const sb_op_record *op,
                                         const char *shape, const char *output);
// Whether it is a product or a convolution of this step; or for NULL, of an evaluation.
bool sb_kernel_ran_in(const sb_run *run, const sb_step_record *step, const sb_kernel_record *kernel);
// The run's kernel for the problem that another run gave to this one, or NULL. An exact run need not have listed it.
const sb_kernel_record *sb_kernel_for_same_work(sb_arena *arena, const sb_run *run, const sb_kernel_record *kernel);
// NULL if the gradients were added in the tree over the shards.
const sb_kernel_record *sb_all_reduce_of(const sb_run *run);
