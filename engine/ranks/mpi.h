// What the module "mpi" offers. It is loaded only under a launcher, and serves the thread that opened it.
#pragma once

#include "engine/ranks/link.h"

typedef enum {
    SB_NOTE_NONE,
    SB_NOTE_QUESTION,
    SB_NOTE_ANSWER,
    SB_NOTE_FAILURE,   // to rank 0, with its text
    SB_NOTE_HALT,      // from rank 0: the run has failed, but do not exit before I have
    SB_NOTE_DISMISSAL, // from rank 0: it has failed, and all is said and written
    SB_NOTE_KIND_COUNT,
} sb_note_kind;

// A short message that overtakes whatever the link is doing, so that it gets through when ranks wait for each other.
typedef struct {
    sb_note_kind kind;
    char text[SB_ERROR_CAPACITY];
} sb_note;

typedef struct {
    // The link moves the host's memory.
    sb_status (*open)(int *rank, int *size, sb_link **link);
    // Neither waits. A note is dropped if the last of its kind has not yet left for that peer.
    void (*send_note)(sb_link *link, int peer, const sb_note *note);
    bool (*receive_note)(sb_link *link, int *peer, sb_note *note);
    bool (*notes_have_left)(sb_link *link);
    // Only if every rank calls it, with no work under way. The link must still be closed.
    void (*finish)(sb_link *link);
} sb_mpi_module;
