// What rank 0 tells the others to do next, and their loop of doing it.
#include "base/integers.h"
#include "engine/data/loader.h"
#include "engine/kernels/transfer.h"
#include "engine/train/crew/crew.h"

enum { STAGE_BYTES = 16 << 20 };

// It has no padding, which would be sent unwritten.
typedef struct {
    enum { STEP, SEARCH, EVALUATE, END } kind;
    sb_keep keep;
    int64_t step;
    sb_data_split split;
    enum { WEIGHTS = 1, OPTIMIZER = 2, BUFFERS = 4 } state; // that follows it
} order;

static sb_status share_through(sb_trainer *trainer, char *stage, char *memory, int64_t bytes) {
    const sb_backend *backend = trainer->runner.backend;
    sb_ranks *ranks = trainer->crew->ranks;
    if (sb_leads(ranks))
        SB_TRY(sb_device_copy(backend, stage, memory, bytes, SB_FROM_DEVICE));
    SB_TRY(sb_ranks_broadcast(ranks, stage, bytes));
    return sb_leads(ranks) ? SB_OK : sb_device_copy(backend, memory, stage, bytes, SB_TO_DEVICE);
}

// Rare enough to go through the host on any device.
static sb_status share_region(sb_trainer *trainer, sb_region region, int64_t floats) {
    int64_t bytes = floats * SB_ELEMENT_BYTES;
    char *stage = sb_allocate(sb_min(bytes, STAGE_BYTES), 1), *memory = trainer->runner.region[region];
    sb_status status = stage ? SB_OK : SB_NO_MEMORY;
    for (int64_t done = 0; status == SB_OK && done < bytes; done += STAGE_BYTES)
        status = share_through(trainer, stage, memory + done, sb_min(STAGE_BYTES, bytes - done));
    sb_free(stage);
    return status;
}

static sb_status share_order(sb_trainer *trainer, order *given) {
    const sb_config *config = trainer->config;
    SB_TRY(sb_ranks_broadcast(trainer->crew->ranks, given, sizeof *given));
    if (given->state & WEIGHTS)
        SB_TRY(share_region(trainer, SB_REGION_WEIGHTS, config->graph.weight_floats));
    if (given->state & OPTIMIZER)
        SB_TRY(share_region(trainer, SB_REGION_OPTIMIZER,
                            config->graph.weight_floats * sb_optimizer_state_count(&config->optimizer)));
    if (given->state & BUFFERS)
        SB_TRY(share_region(trainer, SB_REGION_BUFFERS, config->graph.buffer_floats));
    if (given->kind != END)
        return SB_OK;
    // MPI's own farewell has no deadline, so it is said only once all are known to be there.
    SB_TRY(sb_ranks_muster(trainer->crew->ranks));
    trainer->crew->ranks->has_ended = true;
    return SB_OK;
}

static sb_status give(sb_trainer *trainer, order given) {
    return trainer->crew && sb_leads(trainer->crew->ranks) ? share_order(trainer, &given) : SB_OK;
}

// Step 0 makes its own weights on every rank. Any other first step goes on from a checkpoint, which only rank 0 reads.
sb_status sb_order_step(sb_trainer *trainer) {
    const sb_witness *witness = trainer->witness;
    if (!trainer->crew)
        return SB_OK;
    bool resumes = witness->record.step > 0 && !trainer->crew->has_begun;
    trainer->crew->has_begun = true;
    return give(trainer, (order){STEP, witness->keep, witness->record.step,
                                 .state = resumes ? WEIGHTS | OPTIMIZER | BUFFERS : 0});
}

// The others have updated, where rank 0 has not.
sb_status sb_order_search(sb_trainer *trainer) {
    return give(trainer, (order){SEARCH, .state = WEIGHTS});
}

// Only rank 0 has running statistics, and the weights may be the best ones or a checkpoint's.
sb_status sb_order_evaluation(sb_trainer *trainer, sb_data_split split) {
    return give(trainer, (order){EVALUATE, .split = split, .state = WEIGHTS | BUFFERS});
}

sb_status sb_order_end(sb_trainer *trainer) {
    return give(trainer, (order){END});
}

static sb_status follow(sb_trainer *trainer, const sb_sampler *sampler, sb_loader **loader) {
    const sb_batch *batch = NULL;
    for (;;) {
        order given = {0};
        SB_TRY(share_order(trainer, &given));
        switch (given.kind) {
        case STEP:
            if (!*loader)
                SB_TRY(sb_loader_create(sampler, given.step, trainer->crew->steps, loader));
            SB_TRY(sb_loader_next(*loader, &batch));
            sb_witness_begin_step(trainer->witness, given.step, given.keep);
            SB_TRY(sb_train_step(trainer, batch));
            break;
        case SEARCH: SB_TRY(sb_search_gradient(trainer, batch)); break;
        case EVALUATE: SB_TRY(sb_evaluate(trainer, sampler, given.split, &(sb_evaluation){0})); break;
        case END: return SB_OK;
        }
    }
}

sb_status sb_follow_orders(sb_trainer *trainer, const sb_sampler *sampler) {
    sb_loader *loader = NULL;
    sb_status status = follow(trainer, sampler, &loader);
    sb_loader_destroy(loader);
    return status;
}
