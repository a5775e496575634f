// The sum of the gradients over all ranks. In exact mode the link only copies: each rank is sent one slice of every
// subtree's sum, adds those in the tree's order, and hands its slice of the total to all. An element's additions are
// thus those of a single process. The other modes leave it all to the library's all-reduce.
#include "base/integers.h"
#include "engine/kernels/transfer.h"
#include "engine/train/crew/crew.h"

static int list_sums(const sb_crew *crew, int64_t shards, int rank, sb_shards sums[SB_MOST_SUBTREES]) {
    sb_shards run = sb_shards_of_rank(shards, crew->ranks->seat.size, rank);
    if (crew->mode == SB_MODE_EXACT)
        return sb_list_subtrees(shards, run, sums);
    sums[0] = run;
    return run.count > 0;
}

int sb_list_own_sums(const sb_crew *crew, int64_t shards, sb_shards sums[SB_MOST_SUBTREES]) {
    return list_sums(crew, shards, crew->ranks->seat.rank, sums);
}

static sb_status start_plan(sb_trainer *trainer) {
    sb_crew *crew = trainer->crew;
    int64_t size = crew->ranks->seat.size, most = sb_min(trainer->config->shards, size * SB_MOST_SUBTREES);
    crew->slice_floats =
        sb_round_up(sb_divide_up(trainer->config->graph.weight_floats, size), SB_ALIGNMENT / SB_ELEMENT_BYTES);
    trainer->slot_count = sb_max(trainer->slot_count, 1);
    trainer->slot_floats = size * crew->slice_floats;
    crew->terms = sb_arena_allocate(&crew->arena, most, sizeof *crew->terms);
    crew->incoming = sb_arena_allocate(&crew->arena, most, sizeof *crew->incoming);
    crew->outgoing = sb_arena_allocate(&crew->arena, size * SB_MOST_SUBTREES, sizeof *crew->outgoing);
    SB_TRY(sb_arena_status(&crew->arena));
    sb_write_gradient_addition(&trainer->add_slices, crew->slice_floats);
    return sb_runner_prepare(&trainer->runner, &trainer->add_slices);
}

sb_status sb_plan_exchange(sb_trainer *trainer, int64_t shards) {
    sb_crew *crew = trainer->crew;
    if (!crew->terms)
        SB_TRY(start_plan(trainer));
    int size = crew->ranks->seat.size;
    int64_t incoming = 0;
    for (int rank = 0; rank < size; rank++) {
        sb_shards sums[SB_MOST_SUBTREES];
        int count = list_sums(crew, shards, rank, sums);
        crew->most_bytes_sent =
            sb_max(crew->most_bytes_sent, crew->slice_floats * SB_ELEMENT_BYTES * (count + 1) * (size - 1));
        if (rank != crew->ranks->seat.rank)
            incoming += count;
        for (int i = 0; rank == crew->ranks->seat.rank && i < count; i++)
            trainer->slot_count = sb_max(trainer->slot_count, i + sb_tree_depth(sums[i].count));
    }
    trainer->inbox_floats = sb_max(trainer->inbox_floats,
                                   crew->mode == SB_MODE_EXACT ? incoming * crew->slice_floats : trainer->slot_floats);
    return SB_OK;
}

// Lists the terms in the order of their shards, and fetches those of other ranks.
static sb_status scatter(sb_trainer *trainer, int64_t shards) {
    sb_crew *crew = trainer->crew;
    int own = crew->ranks->seat.rank, size = crew->ranks->seat.size;
    int64_t floats = crew->slice_floats, bytes = floats * SB_ELEMENT_BYTES;
    sb_parcels outgoing = {crew->outgoing}, incoming = {crew->incoming};
    sb_shards sums[SB_MOST_SUBTREES];
    sb_term *term = crew->terms;
    for (int rank = 0; rank < size; rank++) {
        for (int i = 0, count = list_sums(crew, shards, rank, sums); i < count; i++) {
            float *slice =
                rank == own ? sb_gradient_slot(trainer, i) + own * floats : trainer->inbox + incoming.count * floats;
            *term++ = (sb_term){sums[i], slice};
            if (rank != own)
                incoming.items[incoming.count++] = (sb_parcel){rank, slice, bytes};
        }
    }
    for (int i = 0, count = sb_list_own_sums(crew, shards, sums); i < count; i++) {
        for (int distance = 1; distance < size; distance++) {
            int peer = (own + distance) % size;
            outgoing.items[outgoing.count++] = (sb_parcel){peer, sb_gradient_slot(trainer, i) + peer * floats, bytes};
        }
    }
    return sb_crew_wait(crew, crew->link->exchange(crew->link, outgoing, incoming));
}

// Takes the terms of a subtree from *next on, and leaves their sum in the first.
static sb_status add_terms(sb_trainer *trainer, int64_t shards, const sb_term **next) {
    const sb_term *left = *next;
    if (left->shards.count == shards) {
        ++*next;
        return SB_OK;
    }
    SB_TRY(add_terms(trainer, sb_left_subtree(shards), next));
    const sb_term *right = *next;
    SB_TRY(add_terms(trainer, shards - sb_left_subtree(shards), next));
    trainer->runner.region[SB_REGION_GRADIENTS] = left->slice;
    trainer->runner.region[SB_REGION_OTHER_GRADIENTS] = right->slice;
    return sb_runner_run(&trainer->runner, &trainer->add_slices);
}

static sb_status add_exactly(sb_trainer *trainer, int64_t shards) {
    sb_crew *crew = trainer->crew;
    SB_TRY(scatter(trainer, shards));
    const sb_term *next = crew->terms;
    SB_TRY(add_terms(trainer, shards, &next));
    float *total = sb_gradient_slot(trainer, 0), *own = total + crew->ranks->seat.rank * crew->slice_floats;
    int64_t bytes = crew->slice_floats * SB_ELEMENT_BYTES;
    if (own != crew->terms[0].slice)
        SB_TRY(sb_device_copy(trainer->runner.backend, own, crew->terms[0].slice, bytes, SB_ON_DEVICE));
    trainer->runner.region[SB_REGION_GRADIENTS] = total;
    return sb_crew_wait(crew, crew->link->all_gather(crew->link, total, bytes));
}

// As the kernel of each weight's sum.
static sb_status record_all_reduce(const sb_trainer *trainer) {
    sb_crew *crew = trainer->crew;
    sb_choice choice = crew->link->all_reduce_choice(crew->link);
    const char *settings = sb_arena_format(&crew->arena, "%s ranks=%d", choice.settings, crew->ranks->seat.size);
    SB_TRY(sb_arena_status(&crew->arena));
    const sb_program *program = &trainer->total_gradient;
    for (const sb_program_op *op = program->ops; op < program->ops + program->op_count; op++)
        SB_TRY(sb_writer_add_kernel(trainer->witness->writer, &(sb_kernel_record){.phase = op->phase,
                                                                                  .op = op->op,
                                                                                  .place = op->place,
                                                                                  .shape = op->outputs->shape,
                                                                                  .primitive = SB_ALL_REDUCE,
                                                                                  .kernel = choice.name,
                                                                                  .settings = settings,
                                                                                  .problem = "",
                                                                                  .output = ""}));
    crew->all_reduce_is_on_record = true;
    return SB_OK;
}

static sb_status add_by_library(sb_trainer *trainer, int64_t shards) {
    sb_crew *crew = trainer->crew;
    float *own = sb_gradient_slot(trainer, 0);
    if (crew->ranks->seat.rank >= shards)
        SB_TRY(sb_device_clear(trainer->runner.backend, own, trainer->slot_floats * SB_ELEMENT_BYTES));
    trainer->runner.region[SB_REGION_GRADIENTS] = trainer->inbox;
    SB_TRY(sb_crew_wait(crew, crew->link->all_reduce(crew->link, own, trainer->inbox, trainer->slot_floats)));
    return trainer->witness->writer && !crew->all_reduce_is_on_record ? record_all_reduce(trainer) : SB_OK;
}

sb_status sb_exchange_gradients(sb_trainer *trainer, int64_t shards) {
    return trainer->crew->mode == SB_MODE_EXACT ? add_exactly(trainer, shards) : add_by_library(trainer, shards);
}
