// Joining the other ranks, and the messages of the host. wait.c has what happens when one does not come.
#include "engine/ranks/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/modules.h"
#include "base/numbers.h"

static int read_variable(const char *name, int fallback) {
    const char *text = getenv(name);
    int64_t value;
    return text && sb_parse_integer(text, &value) && value >= fallback && value <= INT32_MAX ? (int)value : fallback;
}

sb_status sb_find_seat(sb_seat *seat) {
    *seat = (sb_seat){read_variable("OMPI_COMM_WORLD_RANK", 0), read_variable("OMPI_COMM_WORLD_SIZE", 1),
                      read_variable("OMPI_COMM_WORLD_LOCAL_RANK", 0), read_variable("OMPI_COMM_WORLD_LOCAL_SIZE", 1)};
    if (seat->size == 1 && getenv("MPI_LOCALNRANKS") && read_variable("PMI_SIZE", 1) > 1)
        return SB_FAIL(SB_UNSUPPORTED, "this launcher is MPICH's or Intel's; start the ranks with Open MPI's mpirun");
    return SB_OK;
}

static sb_status open_link(sb_ranks *ranks) {
    const void *interface;
    if (sb_load_module("mpi", &interface) != SB_OK)
        return SB_FAIL(SB_UNSUPPORTED,
                       "the MPI module did not load: %s. The build makes it where Open MPI's headers are installed "
                       "(libopenmpi-dev)",
                       sb_last_error());
    ranks->mpi = interface;
    int rank, size;
    SB_TRY(ranks->mpi->open(&rank, &size, &ranks->link));
    if (rank == ranks->seat.rank && size == ranks->seat.size)
        return SB_OK;
    ranks->link->close(ranks->link);
    ranks->link = NULL;
    return SB_FAIL(SB_UNSUPPORTED,
                   "the launcher started %d ranks, but the MPI library sees %d; build samebits with the launcher's MPI",
                   ranks->seat.size, size);
}

// Each shows its card to all.
sb_status sb_ranks_muster(sb_ranks *ranks) {
    return sb_ranks_wait(ranks, ranks->link, ranks->link->all_gather(ranks->link, ranks->cards, sizeof *ranks->cards));
}

sb_status sb_ranks_join(sb_ranks *ranks) {
    int size = ranks->seat.size;
    ranks->cards = sb_arena_allocate(&ranks->arena, size, sizeof *ranks->cards);
    ranks->parcels = sb_arena_allocate(&ranks->arena, size, sizeof *ranks->parcels);
    ranks->has_answered = sb_arena_allocate(&ranks->arena, size, sizeof *ranks->has_answered);
    SB_TRY(sb_arena_status(&ranks->arena));
    SB_TRY(open_link(ranks));

    sb_rank_card *own = &ranks->cards[ranks->seat.rank];
    snprintf(own->version, sizeof own->version, "%s", SB_VERSION);
    gethostname(own->host, sizeof own->host - 1);
    SB_TRY(sb_ranks_muster(ranks));
    for (int rank = 1; rank < size; rank++) // the messages that follow may differ between versions
        if (!sb_equal(ranks->cards[rank].version, ranks->cards[0].version))
            return SB_FAIL(SB_INVALID, "%s runs samebits %s, and %s runs %s", sb_name_rank(ranks, rank).text,
                           ranks->cards[rank].version, sb_name_rank(ranks, 0).text, ranks->cards[0].version);
    return SB_OK;
}

sb_rank_name sb_name_rank(const sb_ranks *ranks, int rank) {
    sb_rank_name name;
    const char *host = ranks->cards[rank].host;
    snprintf(name.text, sizeof name.text, "rank %d%s%s", rank, *host ? " on " : "", host);
    return name;
}

const char *sb_without_hosts(sb_arena *arena, const sb_ranks *ranks, const char *message) {
    for (int rank = 0; ranks && rank < ranks->seat.size; rank++) {
        sb_rank_name name = sb_name_rank(ranks, rank);
        for (const char *at; *ranks->cards[rank].host && (at = strstr(message, name.text));)
            message =
                sb_arena_format(arena, "%.*srank %d%s", (int)(at - message), message, rank, at + strlen(name.text));
    }
    return message;
}

// The first `count` of the scratch parcels.
static sb_status move_parcels(sb_ranks *ranks, int count, bool are_outgoing) {
    if (*ranks->failure)
        return SB_FAIL(SB_SYSTEM, "%s", ranks->failure);
    sb_link *link = ranks->link;
    sb_parcels parcels = {ranks->parcels, count}, none = {0};
    return sb_ranks_wait(ranks, link,
                         link->exchange(link, are_outgoing ? parcels : none, are_outgoing ? none : parcels));
}

static sb_status move_parcel(sb_ranks *ranks, sb_parcel parcel, bool is_outgoing) {
    ranks->parcels[0] = parcel;
    return move_parcels(ranks, parcel.bytes > 0, is_outgoing);
}

// Along a binomial tree: a rank hears from the one that lacks its highest bit.
sb_status sb_ranks_broadcast(sb_ranks *ranks, void *data, int64_t bytes) {
    int rank = ranks->seat.rank, bit = 1, count = 0;
    while (bit <= rank)
        bit *= 2;
    if (rank > 0)
        SB_TRY(move_parcel(ranks, (sb_parcel){rank - bit / 2, data, bytes}, false));
    for (; bytes > 0 && rank + bit < ranks->seat.size; bit *= 2)
        ranks->parcels[count++] = (sb_parcel){rank + bit, data, bytes};
    return move_parcels(ranks, count, true);
}

static sb_status receive_texts(sb_ranks *ranks, sb_text *texts) {
    int size = ranks->seat.size, count = 0;
    for (int rank = 1; rank < size; rank++)
        ranks->parcels[rank - 1] = (sb_parcel){rank, &texts[rank].length, sizeof texts->length};
    SB_TRY(move_parcels(ranks, size - 1, false));
    for (sb_text *text = texts + 1; text < texts + size; text++) {
        if (!sb_reserve(&text->bytes, &text->capacity, text->length + 1, 1))
            return SB_NO_MEMORY;
        text->bytes[text->length] = '\0';
        if (text->length > 0)
            ranks->parcels[count++] = (sb_parcel){(int)(text - texts), text->bytes, text->length};
    }
    return move_parcels(ranks, count, false);
}

sb_status sb_ranks_gather(sb_ranks *ranks, sb_text *texts) {
    if (sb_leads(ranks))
        return receive_texts(ranks, texts);
    sb_text *own = &texts[ranks->seat.rank];
    SB_TRY(sb_text_status(own));
    SB_TRY(move_parcel(ranks, (sb_parcel){0, &own->length, sizeof own->length}, true));
    return move_parcel(ranks, (sb_parcel){0, own->bytes, own->length}, true);
}
