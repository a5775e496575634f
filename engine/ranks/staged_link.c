#include "engine/ranks/staged_link.h"

#include "engine/kernels/transfer.h"

// What goes to the GPU once the host's work is done.
typedef struct {
    void *to;
    const void *from;
    int64_t bytes;
} delivery;

typedef struct {
    sb_link link;
    const sb_backend *gpu;
    const sb_ranks *ranks;
    char *stage;
    sb_parcel *parcels;
    delivery *deliveries;
    int64_t stage_capacity, parcel_capacity, delivery_count, delivery_capacity;
} staged_link;

static sb_status make_room(staged_link *self, int64_t bytes, int64_t parcels) {
    bool has_room = sb_reserve(&self->stage, &self->stage_capacity, bytes, 1) &&
                    sb_reserve(&self->parcels, &self->parcel_capacity, parcels, sizeof *self->parcels) &&
                    sb_reserve(&self->deliveries, &self->delivery_capacity, parcels, sizeof *self->deliveries);
    return has_room ? SB_OK : SB_NO_MEMORY;
}

static sb_status exchange(sb_link *link, sb_parcels outgoing, sb_parcels incoming) {
    staged_link *self = (staged_link *)link;
    int count = outgoing.count + incoming.count;
    int64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += i < outgoing.count ? outgoing.items[i].bytes : incoming.items[i - outgoing.count].bytes;
    SB_TRY(make_room(self, bytes, count));

    char *next = self->stage;
    for (int i = 0; i < count; i++) {
        sb_parcel parcel = i < outgoing.count ? outgoing.items[i] : incoming.items[i - outgoing.count];
        if (i < outgoing.count)
            SB_TRY(sb_device_copy(self->gpu, next, parcel.data, parcel.bytes, SB_FROM_DEVICE));
        else
            self->deliveries[self->delivery_count++] = (delivery){parcel.data, next, parcel.bytes};
        self->parcels[i] = (sb_parcel){parcel.peer, next, parcel.bytes};
        next += parcel.bytes;
    }
    sb_link *host = self->ranks->link;
    return host->exchange(host, (sb_parcels){self->parcels, outgoing.count},
                          (sb_parcels){self->parcels + outgoing.count, incoming.count});
}

static sb_status all_gather(sb_link *link, void *all, int64_t bytes_each) {
    staged_link *self = (staged_link *)link;
    int64_t own = self->ranks->seat.rank * bytes_each, bytes = self->ranks->seat.size * bytes_each;
    SB_TRY(make_room(self, bytes, 1));
    SB_TRY(sb_device_copy(self->gpu, self->stage + own, (char *)all + own, bytes_each, SB_FROM_DEVICE));
    self->deliveries[self->delivery_count++] = (delivery){all, self->stage, bytes};
    return self->ranks->link->all_gather(self->ranks->link, self->stage, bytes_each);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the delivery writes the sum
static sb_status all_reduce(sb_link *link, const float *own, float *sum, int64_t count) {
    staged_link *self = (staged_link *)link;
    int64_t bytes = count * SB_ELEMENT_BYTES;
    SB_TRY(make_room(self, 2 * bytes, 1));
    float *stage = (float *)self->stage;
    SB_TRY(sb_device_copy(self->gpu, stage, own, bytes, SB_FROM_DEVICE));
    self->deliveries[self->delivery_count++] = (delivery){sum, stage + count, bytes};
    return self->ranks->link->all_reduce(self->ranks->link, stage, stage + count, count);
}

static sb_status poll_link(sb_link *link, bool *done) {
    staged_link *self = (staged_link *)link;
    SB_TRY(self->ranks->link->poll(self->ranks->link, done));
    while (*done && self->delivery_count > 0) {
        const delivery *next = &self->deliveries[--self->delivery_count];
        SB_TRY(sb_device_copy(self->gpu, next->to, next->from, next->bytes, SB_TO_DEVICE));
    }
    return SB_OK;
}

static sb_choice all_reduce_choice(sb_link *link) {
    sb_link *host = ((staged_link *)link)->ranks->link;
    return host->all_reduce_choice(host);
}

static void close_link(sb_link *link) {
    staged_link *self = (staged_link *)link;
    sb_free(self->stage);
    sb_free(self->parcels);
    sb_free(self->deliveries);
    sb_free(self);
}

sb_status sb_staged_link(const sb_backend *gpu, const sb_ranks *ranks, sb_link **link) {
    staged_link *self = sb_allocate(1, sizeof *self);
    if (!self)
        return SB_NO_MEMORY;
    *self = (staged_link){.link = {exchange, all_gather, all_reduce, poll_link, all_reduce_choice, .close = close_link},
                          .gpu = gpu,
                          .ranks = ranks};
    *link = &self->link;
    return SB_OK;
}
