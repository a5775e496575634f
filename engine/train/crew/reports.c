// What the other ranks tell rank 0 in every step: first the fingerprints and losses of their shards, then the hash of
// their new weights. Rank 0 has the same programs, so a report is only the letters, in the order in which they came.
#include <inttypes.h>
#include <stdio.h>

#include "base/numbers.h"
#include "engine/train/crew/crew.h"

// Each report begins with one. The first goes on with letters, and then with three words for each kernel.
typedef struct {
    uint64_t hash; // of the batch, or of the weights
    int64_t letter_count;
    int32_t has_kernels, is_asked_to_stop;
} heading;

static heading heading_of(const sb_crew *crew, int rank) {
    heading read;
    memcpy(&read, crew->texts[rank].bytes, sizeof read);
    return read;
}

static sb_text *begin_report(sb_crew *crew, heading head) {
    sb_text *text = &crew->texts[crew->ranks->seat.rank];
    head.is_asked_to_stop = *crew->ranks->asked_to_stop;
    sb_text_clear(text);
    sb_text_append(text, &head, sizeof head);
    return text;
}

static int count_alike(const sb_crew *crew, int rank) {
    int count = 0;
    for (int other = 0; other < crew->ranks->seat.size; other++)
        count += heading_of(crew, other).hash == heading_of(crew, rank).hash;
    return count;
}

static sb_status check_agreement(const sb_trainer *trainer, const char *what) {
    const sb_crew *crew = trainer->crew;
    int size = crew->ranks->seat.size, usual = 0, odd = 0;
    if (count_alike(crew, 0) == size)
        return SB_OK;
    for (int rank = 1; rank < size; rank++)
        usual = count_alike(crew, rank) > count_alike(crew, usual) ? rank : usual;
    while (heading_of(crew, odd).hash == heading_of(crew, usual).hash)
        odd++;
    int alike = count_alike(crew, usual);
    char others[sizeof(sb_rank_name) + 64];
    if (2 * alike > size)
        snprintf(others, sizeof others, "%d of the %d ranks", alike, size);
    else
        snprintf(others, sizeof others, "%s, with no majority for either", sb_name_rank(crew->ranks, usual).text);
    return SB_FAIL(SB_SYSTEM,
                   "step %lld: %s has other %s than %s (hash %016" PRIx64 ", not %016" PRIx64 "). That points to "
                   "faulty memory, a faulty processor or a faulty link; run 'samebits doctor' there",
                   (long long)trainer->witness->record.step, sb_name_rank(crew->ranks, odd).text, what, others,
                   heading_of(crew, odd).hash, heading_of(crew, usual).hash);
}

static void put_kernels(sb_text *text, const sb_program *program) {
    for (const sb_program_op *op = program->ops; op < program->ops + program->op_count; op++) {
        for (int64_t i = 0; op->output_count > 0 && i < op->instruction_count; i++) {
            sb_kernel_record kernel = sb_describe_kernel(op, &op->instructions[i], 0);
            sb_put_word(text, kernel.kernel);
            sb_put_word(text, kernel.settings);
            sb_text_format(text, "%lld%c", (long long)kernel.workspace, '\0');
        }
    }
}

// What rank 0 has planned stands for every shard, and where another rank chose otherwise, that shard has its own row.
static sb_status take_kernels(sb_trainer *trainer, const sb_pass *pass, int64_t shard, const char **at) {
    bool is_like_earlier = sb_meet_kind(trainer, &pass->kind, shard);
    const sb_program *program = &pass->program;
    for (const sb_program_op *op = program->ops; op < program->ops + program->op_count; op++) {
        for (int64_t i = 0; op->output_count > 0 && i < op->instruction_count; i++) {
            sb_kernel_record own = sb_describe_kernel(op, &op->instructions[i], pass->kind.samples), theirs = own;
            theirs.kernel = sb_take_word(at);
            theirs.settings = sb_take_word(at);
            sb_parse_integer(sb_take_word(at), &theirs.workspace);
            if (!sb_equal(theirs.kernel, own.kernel) || !sb_equal(theirs.settings, own.settings))
                theirs.shard = shard;
            SB_TRY(sb_witness_add_kernel(trainer->witness, theirs, is_like_earlier));
        }
    }
    return SB_OK;
}

static sb_shards shards_of(const sb_trainer *trainer, const sb_batch *batch, int rank) {
    return sb_shards_of_rank(sb_shard_count(trainer, batch->count), trainer->crew->ranks->seat.size, rank);
}

// Kernels are told of with the first step of each pass.
static sb_status has_new_passes(sb_trainer *trainer, const sb_batch *batch, sb_shards own, int32_t *has_new) {
    for (int64_t shard = own.first; shard < own.first + own.count; shard++) {
        sb_pass *pass;
        SB_TRY(sb_trainer_pass(trainer, sb_shard_kind(trainer, batch, shard), &pass));
        *has_new |= !pass->is_reported;
        pass->is_reported = true;
    }
    return SB_OK;
}

static sb_status write_shards(sb_trainer *trainer, const sb_batch *batch, int64_t first_ticket) {
    sb_crew *crew = trainer->crew;
    const sb_witness *witness = trainer->witness;
    sb_shards own = shards_of(trainer, batch, crew->ranks->seat.rank);
    heading head = {witness->record.hash[SB_PART_INPUTS], witness->mailbox.count - first_ticket};
    SB_TRY(has_new_passes(trainer, batch, own, &head.has_kernels));
    sb_text *text = begin_report(crew, head);
    if (sb_leads(crew->ranks))
        return sb_text_status(text);
    sb_text_append(text, witness->mailbox.letters + first_ticket, (size_t)head.letter_count * sizeof(sb_letter));
    for (int64_t shard = own.first; head.has_kernels && shard < own.first + own.count; shard++) {
        sb_pass *pass;
        SB_TRY(sb_trainer_pass(trainer, sb_shard_kind(trainer, batch, shard), &pass));
        put_kernels(text, &pass->program);
    }
    return sb_text_status(text);
}

static sb_status take_shards(sb_trainer *trainer, const sb_batch *batch, int rank) {
    sb_witness *witness = trainer->witness;
    heading head = heading_of(trainer->crew, rank);
    const char *letters = trainer->crew->texts[rank].bytes + sizeof head;
    const char *kernels = letters + head.letter_count * (int64_t)sizeof(sb_letter);
    int64_t ticket;
    SB_TRY(sb_mailbox_deliver(&witness->mailbox, letters, head.letter_count, &ticket));
    sb_shards theirs = shards_of(trainer, batch, rank);
    for (int64_t shard = theirs.first; shard < theirs.first + theirs.count; shard++) {
        sb_pass *pass;
        SB_TRY(sb_trainer_pass(trainer, sb_shard_kind(trainer, batch, shard), &pass));
        SB_TRY(sb_witness_adopt(witness, &pass->program, (int)shard, &ticket));
        trainer->shard_losses[shard] = ticket++;
        if (head.has_kernels && witness->writer)
            SB_TRY(take_kernels(trainer, pass, shard, &kernels));
    }
    if (ticket == witness->mailbox.count)
        return SB_OK;
    return SB_FAIL(SB_SYSTEM, "%s ran other ops than rank 0 would have; give every host the same build",
                   sb_name_rank(trainer->crew->ranks, rank).text);
}

sb_status sb_report_shards(sb_trainer *trainer, const sb_batch *batch, int64_t first_ticket) {
    sb_crew *crew = trainer->crew;
    SB_TRY(sb_witness_settle(trainer->witness, trainer->witness->sighting_count));
    SB_TRY(write_shards(trainer, batch, first_ticket));
    SB_TRY(sb_ranks_gather(crew->ranks, crew->texts));
    if (!sb_leads(crew->ranks))
        return SB_OK;
    SB_TRY(check_agreement(trainer, "values in its batch"));
    for (int rank = 1; rank < crew->ranks->seat.size; rank++)
        SB_TRY(take_shards(trainer, batch, rank));
    return SB_OK;
}

sb_status sb_report_weights(sb_trainer *trainer, bool updated) {
    sb_crew *crew = trainer->crew;
    sb_ranks *ranks = crew->ranks;
    SB_TRY(sb_text_status(begin_report(crew, (heading){trainer->witness->record.hash[SB_PART_WEIGHTS]})));
    sb_status status = sb_ranks_gather(ranks, crew->texts);
    if (!sb_leads(ranks) || status != SB_OK)
        return sb_leads(ranks) && *ranks->failure ? SB_OK : status;
    for (int rank = 1; rank < ranks->seat.size; rank++)
        if (heading_of(crew, rank).is_asked_to_stop)
            *ranks->asked_to_stop = 1;
    return updated ? check_agreement(trainer, "weights") : SB_OK;
}
