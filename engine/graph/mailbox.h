// The small results of a step, fingerprints and single values, gather on the device and come back in one copy. Until
// then the host runs ahead, and a GPU never waits for it.
#pragma once

#include "engine/kernels/backend.h"

typedef union {
    sb_fingerprint_sums sums;
    float value;
} sb_letter;

// The most that are worth their memory. A step that posts more than there are has them collected in several copies.
enum { SB_MAILBOX_SLOTS = 16384 };

typedef struct {
    const sb_backend *backend;
    sb_letter *slots; // borrowed: in the backend's memory, zeroed
    int64_t slot_count, waiting;
    sb_letter *letters; // those collected, by ticket
    int64_t count, capacity;
} sb_mailbox;

sb_status sb_post_fingerprint(sb_mailbox *mailbox, const sb_tensor *tensor, bool sketched, void *workspace,
                              int64_t *ticket) SB_MUST_USE;
sb_status sb_post_value(sb_mailbox *mailbox, const float *on_device, int64_t *ticket) SB_MUST_USE;
// Adds letters that another rank collected, from *first_ticket on. None may be waiting.
sb_status sb_mailbox_deliver(sb_mailbox *mailbox, const void *letters, int64_t count, int64_t *first_ticket)
    SB_MUST_USE;
// Waits for all that was posted. With nothing waiting it does nothing.
sb_status sb_mailbox_collect(sb_mailbox *mailbox) SB_MUST_USE;
// Throws away what was collected, so that tickets start again.
void sb_mailbox_empty(sb_mailbox *mailbox);
void sb_mailbox_release(sb_mailbox *mailbox);
