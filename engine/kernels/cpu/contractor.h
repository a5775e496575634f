// How the CPU backends take on a contraction. Their inner loops test no bounds, so an image is padded first.
#pragma once

#include "base/pool.h"
#include "engine/kernels/contraction.h"

typedef struct {
    const void *context;
    int64_t (*workspace_bytes)(const void *context, const sb_contraction *problem);
    void (*run)(const void *context, const sb_contraction *problem, void *workspace);
    sb_pool *pool; // for the padding
} sb_contractor;

int64_t sb_contraction_workspace_bytes(const sb_launch *launch, const sb_contractor *contractor);
// Hands the contractor each of the launch's problems. None has a bounded matrix.
void sb_contract_launch(const sb_launch *launch, const sb_contractor *contractor, void *workspace);
