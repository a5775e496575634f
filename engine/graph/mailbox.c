#include "engine/graph/mailbox.h"

#include <string.h>

#include "engine/kernels/transfer.h"

static sb_status take_slot(sb_mailbox *mailbox, sb_letter **slot, int64_t *ticket) {
    if (mailbox->waiting == mailbox->slot_count)
        SB_TRY(sb_mailbox_collect(mailbox));
    *ticket = mailbox->count + mailbox->waiting;
    *slot = &mailbox->slots[mailbox->waiting++];
    return SB_OK;
}

sb_status sb_post_fingerprint(sb_mailbox *mailbox, const sb_tensor *tensor, bool sketched, void *workspace,
                              int64_t *ticket) {
    const sb_backend *backend = mailbox->backend;
    sb_letter *slot;
    SB_TRY(take_slot(mailbox, &slot, ticket));
    if (backend->deferral)
        return backend->deferral->fingerprint(backend, tensor, sketched, &slot->sums);
    return backend->fingerprint(backend, tensor, sketched, &slot->sums, (sb_call){workspace, backend->stream});
}

sb_status sb_post_value(sb_mailbox *mailbox, const float *on_device, int64_t *ticket) {
    sb_letter *slot;
    SB_TRY(take_slot(mailbox, &slot, ticket));
    return sb_device_copy(mailbox->backend, &slot->value, on_device, sizeof(float), SB_ON_DEVICE);
}

sb_status sb_mailbox_deliver(sb_mailbox *mailbox, const void *letters, int64_t count, int64_t *first_ticket) {
    if (!sb_reserve(&mailbox->letters, &mailbox->capacity, mailbox->count + count, sizeof(sb_letter)))
        return SB_NO_MEMORY;
    memcpy(mailbox->letters + mailbox->count, letters, (size_t)count * sizeof(sb_letter));
    *first_ticket = mailbox->count;
    mailbox->count += count;
    return SB_OK;
}

sb_status sb_mailbox_collect(sb_mailbox *mailbox) {
    int64_t bytes = mailbox->waiting * (int64_t)sizeof(sb_letter);
    if (bytes == 0)
        return SB_OK;
    if (!sb_reserve(&mailbox->letters, &mailbox->capacity, mailbox->count + mailbox->waiting, sizeof(sb_letter)))
        return SB_NO_MEMORY;
    SB_TRY(sb_device_copy(mailbox->backend, mailbox->letters + mailbox->count, mailbox->slots, bytes, SB_FROM_DEVICE));
    mailbox->count += mailbox->waiting;
    mailbox->waiting = 0;
    return sb_device_clear(mailbox->backend, mailbox->slots, bytes);
}

void sb_mailbox_empty(sb_mailbox *mailbox) {
    mailbox->count = 0;
}

void sb_mailbox_release(sb_mailbox *mailbox) {
    sb_free(mailbox->letters);
    *mailbox = (sb_mailbox){0};
}
