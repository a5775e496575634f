// Makes training batches ahead of time on threads. Their number changes no bit.
#pragma once

#include "engine/data/batch.h"

typedef struct sb_loader sb_loader;

// For steps `first` to `steps` - 1. With no workers, each batch is made when it is asked for. Borrows the sampler.
sb_status sb_loader_create(const sb_sampler *sampler, int workers, int64_t first, int64_t steps, sb_loader **loader)
    SB_MUST_USE;
// The next step's batch, good until the next call.
const sb_batch *sb_loader_next(sb_loader *loader);
void sb_loader_destroy(sb_loader *loader);
