// The processes that a launcher started for one run. Rank 0 leads: it writes the files and tells of any failure, its
// own or another's. No wait is without a deadline, and once one has failed, no more is sent.
#pragma once

#include <signal.h>

#include "base/text.h"
#include "engine/ranks/mpi.h"

// What Open MPI's launcher says of this process. Without one, it is rank 0 of 1.
typedef struct {
    int rank, size;
    int local_rank, local_size; // on its host
} sb_seat;

// Fails under another MPI's launcher, whose processes would each train alone.
sb_status sb_find_seat(sb_seat *seat) SB_MUST_USE;

typedef struct {
    char version[32], host[72];
} sb_rank_card;

typedef struct {
    sb_seat seat;
    double timeout; // seconds for which a rank may keep the others waiting
    // Set by a signal handler. The launcher kills soon after it signals, so rank 0 then waits only briefly.
    volatile sig_atomic_t *asked_to_stop;

    const sb_mpi_module *mpi;
    sb_link *link;       // for the host's memory
    sb_rank_card *cards; // by rank
    sb_parcel *parcels;  // scratch, one for each rank
    bool *has_answered;
    char failure[SB_ERROR_CAPACITY]; // "" until a wait fails
    bool has_met_silence;            // a rank did not answer
    sb_note_kind last_word;          // by which rank 0 has ended the run, if it has
    bool has_ended;                  // every rank knows that no more work will come
    sb_arena arena;
} sb_ranks;

// With the first three fields set and the rest zero. On failure too, it must be left.
sb_status sb_ranks_join(sb_ranks *ranks) SB_MUST_USE;
// Another rank hands its failure, the last error, to rank 0. Returns whether it is still for this one to tell.
bool sb_ranks_hand_over_failure(sb_ranks *ranks);
// Unless the run has ended in good order, rank 0 dismisses the others.
void sb_ranks_leave(sb_ranks *ranks);

// Of a run that may have no ranks.
static inline bool sb_leads(const sb_ranks *ranks) {
    return !ranks || ranks->seat.rank == 0;
}

typedef struct {
    char text[112];
} sb_rank_name;
sb_rank_name sb_name_rank(const sb_ranks *ranks, int rank); // "rank 2 on gpu-box"
// Cuts each such name in a message down to "rank 2", for a run file, which people share.
const char *sb_without_hosts(sb_arena *arena, const sb_ranks *ranks, const char *message);

// For work on a link; `started` is what the call that began it returned.
sb_status sb_ranks_wait(sb_ranks *ranks, sb_link *link, sb_status started) SB_MUST_USE;

// Every rank calls these. The first returns once all have.
sb_status sb_ranks_muster(sb_ranks *ranks) SB_MUST_USE;
// Copies rank 0's bytes to all.
sb_status sb_ranks_broadcast(sb_ranks *ranks, void *data, int64_t bytes) SB_MUST_USE;
// Rank 0 gets each other rank's text in its place among `texts`; each other rank sends the one in its own place.
sb_status sb_ranks_gather(sb_ranks *ranks, sb_text *texts) SB_MUST_USE;

// For texts that are rows of words, each with its terminator.
static inline void sb_put_word(sb_text *text, const char *word) {
    sb_text_append(text, word, strlen(word) + 1);
}

static inline const char *sb_take_word(const char **at) {
    const char *word = *at;
    *at += strlen(word) + 1;
    return word;
}
