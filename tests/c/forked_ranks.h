// Ranks as forked processes. CUDA does not survive a fork, so a test program that uses these leaves the GPU to them.
#pragma once

#include "engine/ranks/nccl.h"

typedef struct {
    int rank, size;
    const void *argument;
} forked_rank;

typedef struct {
    int status;        // of the first that failed, after which the others are killed; or 0
    char errors[4096]; // what they wrote to stderr
} ranks_outcome;

// CHECK and OK end the rank that fails them. The folder of make_scratch must exist.
ranks_outcome fork_ranks(int size, void (*work)(forked_rank self), const void *argument);
// The same, which must succeed.
void run_ranks(int size, void (*work)(forked_rank self), const void *argument);

// For the ranks to call, all of them.
void meet(forked_rank self);
void share_id(forked_rank self, sb_nccl_id *id); // rank 0's
