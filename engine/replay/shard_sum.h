// The sum over shards as an op for each weight. The training adds whole gradients as the shards end, and by the time it
// puts a weight's sum on record the terms are gone; this keeps them, and writes the launches that they went through.
#pragma once

#include "engine/graph/program.h"

// A zeroed one is empty.
typedef struct {
    sb_arena arena;
    sb_value *items; // on the host
    int64_t count, capacity;
} sb_shard_gradients;

// After a shard's backward op: keeps the gradients that it wrote for `weight`, or with NULL for any.
sb_status sb_keep_shard_gradients(sb_shard_gradients *kept, const sb_backend *backend, const sb_program_op *op,
                                  int shard, const char *weight) SB_MUST_USE;

// From the op that puts the sum on record, one over the host's memory that also computes it. It lives in kept->arena.
sb_status sb_write_shard_sum(sb_shard_gradients *kept, const sb_program_op *recorded, sb_program_op *sum) SB_MUST_USE;
