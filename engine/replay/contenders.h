// The backends that a replay holds against each other: every one that this machine can run.
#pragma once

#include "engine/kernels/backend.h"

enum { SB_MOST_CONTENDERS = 2 + SB_ISA_COUNT + SB_MODE_COUNT }; // reference, OpenBLAS, and the GPU in each mode

typedef struct {
    const char *name;          // "reference", "avx2", "openblas", "cuda-fast"
    const sb_backend *backend; // NULL if it cannot run here
    const char *absence;       // why that is, or why it could not run some op; else NULL
    bool is_vendor;            // then its own kernels are only those for contractions
    bool is_pinned;            // it is the one that trains, and chooses as the run did
    sb_backend *owned;
} sb_contender;

typedef struct {
    sb_contender items[SB_MOST_CONTENDERS];
    int count;
} sb_contenders;

// `training` is borrowed, and stands for its own kind. If it is on a GPU, so are the others of a GPU; otherwise they
// are on the first. Texts go in the arena. On failure too, they must be closed.
sb_status sb_contenders_open(sb_arena *arena, const sb_backend *training, sb_mode mode, int threads,
                             sb_contenders *contenders) SB_MUST_USE;
void sb_contenders_close(sb_contenders *contenders);

// The GPU that a backend's description, or a run's environment, names; -1 for the CPU.
int sb_gpu_in(const sb_entries *environment);

// Passes on a status, but for one that says what this machine lacks: that is kept as the contender's absence.
sb_status sb_excuse_contender(sb_arena *arena, sb_contender *contender, sb_status status) SB_MUST_USE;
