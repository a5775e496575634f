// Waiting for other ranks, and parting from them. A rank that waits answers questions, so when a deadline passes, those
// that stay silent are the ones to blame, and not those that wait for them in turn.
#include <sched.h>
#include <stdio.h>

#include "base/clock.h"
#include "engine/ranks/ranks.h"

static const double spin_seconds = 0.02, longest_nap = 0.001;
static const double answer_seconds = 2, parting_seconds = 0.05;
// Open MPI's launcher kills a second after it signals. Two of these leave half of that for a checkpoint.
static const double hurried_seconds = 0.25;

// Adds at most a sixteenth to a wait, and leaves the core to ranks that share it.
static void pause_after(double waited) {
    if (waited < spin_seconds) {
        sched_yield();
        return;
    }
    double nap = waited / 16 < longest_nap ? waited / 16 : longest_nap;
    nanosleep(&(struct timespec){.tv_nsec = (long)(nap * 1e9)}, NULL);
}

static sb_status read_notes(sb_ranks *ranks) {
    sb_note note;
    for (int peer; ranks->mpi->receive_note(ranks->link, &peer, &note);) {
        ranks->has_answered[peer] = true;
        if (note.kind == SB_NOTE_QUESTION)
            ranks->mpi->send_note(ranks->link, peer, &(sb_note){SB_NOTE_ANSWER});
        if (note.kind == SB_NOTE_FAILURE)
            return SB_FAIL(SB_SYSTEM, "%s: %s", sb_name_rank(ranks, peer).text, note.text);
        if (note.kind == SB_NOTE_HALT || note.kind == SB_NOTE_DISMISSAL) {
            ranks->last_word = note.kind;
            return SB_FAIL(SB_SYSTEM, "rank 0 has ended the run");
        }
    }
    return SB_OK;
}

// Rank 0 keeps an eye on all the others, and they on it alone.
static bool is_watched(const sb_ranks *ranks, int rank) {
    return sb_leads(ranks) != (rank == 0);
}

static int count_silent(const sb_ranks *ranks, int *first) {
    int count = 0;
    for (int rank = 0; rank < ranks->seat.size; rank++)
        if (is_watched(ranks, rank) && !ranks->has_answered[rank] && count++ == 0)
            *first = rank;
    return count;
}

// Fails, with `occasion` in the message, unless they all answer in time.
static sb_status call_roll(sb_ranks *ranks, double patience, const char *occasion) {
    for (int rank = 0; rank < ranks->seat.size; rank++) {
        ranks->has_answered[rank] = false;
        if (is_watched(ranks, rank))
            ranks->mpi->send_note(ranks->link, rank, &(sb_note){SB_NOTE_QUESTION});
    }
    int first = 0;
    double start = sb_now();
    while (count_silent(ranks, &first) > 0 && sb_now() - start < patience) {
        pause_after(sb_now() - start);
        SB_TRY(read_notes(ranks));
    }
    int silent = count_silent(ranks, &first);
    ranks->has_met_silence = silent > 0;
    char others[48] = " does";
    if (silent > 1)
        snprintf(others, sizeof others, " and %d more do", silent - 1);
    return silent ? SB_FAIL(SB_SYSTEM, "%s%s not answer %s", sb_name_rank(ranks, first).text, others, occasion) : SB_OK;
}

static sb_status call_roll_at_deadline(sb_ranks *ranks) {
    char occasion[96];
    snprintf(occasion, sizeof occasion, "after %g s; if it is only slow, raise --rank-timeout", ranks->timeout);
    return call_roll(ranks, answer_seconds, occasion);
}

// A link may break because a rank is gone, and that is the better thing to tell.
static sb_status explain_broken_link(sb_ranks *ranks) {
    char occasion[SB_ERROR_CAPACITY / 2];
    snprintf(occasion, sizeof occasion, "(%.1000s)", sb_last_error());
    SB_TRY(call_roll(ranks, hurried_seconds, occasion));
    return SB_FAIL(SB_SYSTEM, "the link between the ranks broke %s", occasion);
}

static sb_status wait_for(sb_ranks *ranks, sb_link *link) {
    double start = sb_now(), deadline = start + ranks->timeout, next_hurried_call = start + hurried_seconds;
    for (bool done = false, all_were_waiting = false;;) {
        if (link->poll(link, &done) != SB_OK)
            return sb_leads(ranks) ? explain_broken_link(ranks) : SB_SYSTEM;
        if (done)
            return SB_OK;
        double now = sb_now();
        pause_after(now - start);
        if (now - start < spin_seconds)
            continue;
        SB_TRY(read_notes(ranks));
        if (sb_leads(ranks) && *ranks->asked_to_stop && now > next_hurried_call) {
            SB_TRY(call_roll(ranks, hurried_seconds,
                             "in the moment that is left after a signal to stop; it is dead, or busy"));
            next_hurried_call = sb_now() + hurried_seconds;
        }
        if (now < deadline)
            continue;
        if (all_were_waiting)
            return SB_FAIL(SB_SYSTEM, "every rank answers, but a transfer between them has not ended after %.0f s",
                           now - start);
        SB_TRY(call_roll_at_deadline(ranks));
        // The late one may have come just now. The others leave the judgement to rank 0 for as long as it answers.
        all_were_waiting = sb_leads(ranks);
        deadline = sb_now() + ranks->timeout;
    }
}

// Not even a signal makes this rank exit before rank 0 has put the files in order: the launcher, once it has signalled,
// kills all as soon as one is gone.
static void hand_over_failure(sb_ranks *ranks) {
    sb_note note = {SB_NOTE_FAILURE};
    snprintf(note.text, sizeof note.text, "%s", sb_last_error());
    double start = sb_now();
    if (ranks->last_word == SB_NOTE_NONE && !ranks->has_met_silence) {
        ranks->mpi->send_note(ranks->link, 0, &note);
        while (sb_now() - start < ranks->timeout && read_notes(ranks) == SB_OK)
            pause_after(sb_now() - start);
    }
    while (ranks->last_word == SB_NOTE_HALT && sb_now() - start < ranks->timeout)
        pause_after(sb_now() - start);
    sb_set_error("%s", note.text);
}

static void tell_others(sb_ranks *ranks, sb_note_kind kind) {
    for (int rank = 1; rank < ranks->seat.size; rank++)
        ranks->mpi->send_note(ranks->link, rank, &(sb_note){kind});
    double start = sb_now();
    while (!ranks->mpi->notes_have_left(ranks->link) && sb_now() - start < parting_seconds)
        pause_after(sb_now() - start);
}

// Work that is under way cannot be called back, and any later call of the library might touch its memory after the
// caller has freed it. So the ranks part here.
sb_status sb_ranks_wait(sb_ranks *ranks, sb_link *link, sb_status started) {
    sb_status status = started == SB_OK ? wait_for(ranks, link) : started;
    if (status == SB_OK)
        return SB_OK;
    snprintf(ranks->failure, sizeof ranks->failure, "%s", sb_last_error());
    if (sb_leads(ranks))
        tell_others(ranks, SB_NOTE_HALT);
    else
        hand_over_failure(ranks);
    return status;
}

bool sb_ranks_hand_over_failure(sb_ranks *ranks) {
    if (sb_leads(ranks) || !ranks->link)
        return true;
    if (!*ranks->failure)
        hand_over_failure(ranks);
    sb_set_error("%s: %s", sb_name_rank(ranks, ranks->seat.rank).text, sb_last_error());
    return ranks->last_word == SB_NOTE_NONE;
}

void sb_ranks_leave(sb_ranks *ranks) {
    if (ranks->link && !*ranks->failure) {
        if (ranks->has_ended)
            ranks->mpi->finish(ranks->link);
        else if (sb_leads(ranks))
            tell_others(ranks, SB_NOTE_DISMISSAL);
    }
    if (ranks->link)
        ranks->link->close(ranks->link);
    sb_arena_release(&ranks->arena);
}
