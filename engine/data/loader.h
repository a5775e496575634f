// Makes batches ahead of time on threads, which share the samples of each. Their number changes no bit.
#pragma once

#include "engine/data/batch.h"

typedef struct sb_loader sb_loader;

// For steps `first` to `end` - 1. With no workers, each batch is made when it is asked for. Borrows the sampler.
sb_status sb_loader_create(const sb_sampler *sampler, int64_t first, int64_t end, sb_loader **loader) SB_MUST_USE;
// For batches `first` to `end` - 1 of the test or the validation split, when that is cut into batches of `size`.
sb_status sb_loader_create_for_test(const sb_sampler *sampler, sb_data_split split, int64_t size, int64_t first,
                                    int64_t end, sb_loader **loader) SB_MUST_USE;
// The next batch, good until the next call. If any of its samples could not be made, this fails as the first of them
// did, however long ago and on whichever thread.
sb_status sb_loader_next(sb_loader *loader, const sb_batch **batch) SB_MUST_USE;
// How long the last call of that took.
double sb_loader_seconds_waited(const sb_loader *loader);
void sb_loader_destroy(sb_loader *loader);
