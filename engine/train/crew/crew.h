// A training on several ranks. Rank 0 runs the same loop as a single process, and from inside its steps and evaluations
// gives orders that the others follow. They hold the same weights, and nothing else that lasts.
#pragma once

#include "engine/ranks/ranks.h"
#include "engine/train/trainer.h"

// A subtree's sum, as far as it lies in this rank's slice of the gradient.
typedef struct {
    sb_shards shards;
    float *slice;
} sb_term;

struct sb_crew {
    sb_ranks *ranks;
    sb_mode mode;
    int64_t steps;           // to take
    sb_link *link;           // for the gradients, in the backend's memory
    sb_entries environment;  // rank 0's account of them all
    const char *description; // the same, in a line
    sb_text *texts;          // by rank, for gathering

    int64_t slice_floats;    // each rank adds up one slice
    int64_t most_bytes_sent; // by any rank in a step, in exact mode
    sb_term *terms;
    sb_parcel *outgoing, *incoming;

    bool has_begun; // a step
    bool all_reduce_is_on_record;
    sb_arena arena;
};

// meeting.c

// That there is a shard for each rank.
sb_status sb_check_rank_count(const sb_config *config, const sb_ranks *ranks) SB_MUST_USE;
// With the first three fields set and the rest zero: checks that all ranks have the same experiment and data, and opens
// the link. On failure too, the crew must be released, and that before the memory that the link has moved.
sb_status sb_crew_meet(sb_crew *crew, const sb_config *config, const sb_dataset *dataset, const sb_backend *backend)
    SB_MUST_USE;
void sb_crew_release(sb_crew *crew);
// Once the steps are planned, tells how many ranks there are, what links them, and what they send.
void sb_report_crew(sb_crew *crew, sb_notice_callback *notify, void *context);
// As sb_ranks_wait. A failure closes the link, which frees the GPU of its work.
sb_status sb_crew_wait(sb_crew *crew, sb_status started) SB_MUST_USE;

// other_files.c

// Every rank calls this. Rank 0 learns how that rank's sample files depart from its own, or gets "".
sb_status sb_crew_find_other_file(sb_crew *crew, const sb_dataset *dataset, int rank, const char **change) SB_MUST_USE;

// orders.c

// These do nothing but on rank 0 of a crew. A step is the one that the witness has begun.
sb_status sb_order_step(sb_trainer *trainer) SB_MUST_USE;
sb_status sb_order_search(sb_trainer *trainer) SB_MUST_USE;
sb_status sb_order_evaluation(sb_trainer *trainer, sb_data_split split) SB_MUST_USE;
sb_status sb_order_end(sb_trainer *trainer) SB_MUST_USE;
// What the other ranks do instead of the loop.
sb_status sb_follow_orders(sb_trainer *trainer, const sb_sampler *sampler) SB_MUST_USE;

// reports.c

// Rank 0 takes the others' shards into its step, as if it had run them. Their letters begin at `first_ticket`.
sb_status sb_report_shards(sb_trainer *trainer, const sb_batch *batch, int64_t first_ticket) SB_MUST_USE;
// Rank 0 holds the weights of all against each other. A rank that is lost here fails the next order, not this step,
// which is whole without it.
sb_status sb_report_weights(sb_trainer *trainer, bool updated) SB_MUST_USE;

// exchange.c

// Makes room among the trainer's gradients for a step of that many shards.
sb_status sb_plan_exchange(sb_trainer *trainer, int64_t shards) SB_MUST_USE;
// The sums that this rank brings to the exchange; it leaves each in the gradient slot of that number.
int sb_list_own_sums(const sb_crew *crew, int64_t shards, sb_shards sums[SB_MOST_SUBTREES]);
// Points SB_REGION_GRADIENTS at the sum over all shards.
sb_status sb_exchange_gradients(sb_trainer *trainer, int64_t shards) SB_MUST_USE;
