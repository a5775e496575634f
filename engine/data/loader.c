#include "engine/data/loader.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fpu.h"
#include "base/integers.h"

enum {
    BATCHES_AHEAD = 2,     // unless they have fewer parts than it takes to keep every worker busy
    PART_FLOATS = 1 << 16, // less is not worth a turn at the lock
};

typedef struct {
    sb_batch batch;
    int64_t claimed, finished; // places
    int64_t failed_place;
    sb_status status;
    char error[SB_ERROR_CAPACITY];
} slot;

// Batch n goes into slot n % slot_count, once the consumer has let go of the one that was there. Threads take parts of
// the earliest batch that has any left, so the one that is needed next is never left to a single thread.
struct sb_loader {
    const sb_sampler *sampler;
    sb_data_split split;
    int64_t size, end, part_size;
    slot *slots;
    pthread_t *workers;
    int slot_count, running;
    double seconds_waited;

    pthread_mutex_t mutex;
    pthread_cond_t made, freed;
    sb_epoch_order order;
    int64_t next, held; // the consumer's: the batch that it asks for next, and the earliest that it may still read
    int64_t outlined;   // the batches before this one
    int64_t unclaimed;  // the first with a part left
    bool stopping;
};

static slot *slot_of(const sb_loader *loader, int64_t number) {
    return &loader->slots[number % loader->slot_count];
}

static void outline_next(sb_loader *loader) {
    const sb_sampler *sampler = loader->sampler;
    int64_t number = loader->outlined++, first = number * loader->size;
    slot *target = slot_of(loader, number);
    target->claimed = target->finished = 0;
    target->status = SB_OK;
    if (loader->split == SB_TRAIN_SPLIT)
        sb_outline_training_batch(sampler, number, &loader->order, &target->batch);
    else
        sb_outline_test_batch(sampler, loader->split, first,
                              sb_min(loader->size, sampler->dataset->split[loader->split].count - first),
                              &target->batch);
}

// Takes the lock as held, and lets go of it meanwhile.
static void make_part(sb_loader *loader) {
    if (loader->unclaimed == loader->outlined)
        outline_next(loader);
    slot *target = slot_of(loader, loader->unclaimed);
    int64_t first = target->claimed, end = sb_min(first + loader->part_size, target->batch.count), place = first;
    target->claimed = end;
    loader->unclaimed += end == target->batch.count;

    pthread_mutex_unlock(&loader->mutex);
    sb_status status = SB_OK;
    while (place < end && (status = sb_fill_batch_place(loader->sampler, &target->batch, place)) == SB_OK)
        place++;
    pthread_mutex_lock(&loader->mutex);

    if (status != SB_OK && (target->status == SB_OK || place < target->failed_place)) {
        target->status = status;
        target->failed_place = place;
        snprintf(target->error, sizeof target->error, "%s", sb_last_error());
    }
    target->finished += end - first;
    if (target->finished == target->batch.count)
        pthread_cond_signal(&loader->made);
}

static void *work(void *argument) {
    sb_loader *loader = argument;
    sb_fpu_enter();
    pthread_mutex_lock(&loader->mutex);
    while (!loader->stopping && loader->unclaimed < loader->end) {
        if (loader->unclaimed < loader->held + loader->slot_count)
            make_part(loader);
        else
            pthread_cond_wait(&loader->freed, &loader->mutex);
    }
    pthread_mutex_unlock(&loader->mutex);
    return NULL;
}

static sb_status start(sb_loader *loader) {
    const sb_sampler *sampler = loader->sampler;
    int workers = (int)sampler->config->workers;
    sb_extent canvas = sb_largest_canvas(sampler, loader->split);
    bool has_files = sampler->dataset->split[loader->split].source->files;
    int64_t floats = canvas.rows * canvas.columns * sampler->dataset->sample.size[2];
    loader->part_size = has_files ? 1 : sb_divide_up(PART_FLOATS, floats);
    int64_t parts = sb_divide_up(loader->size, loader->part_size);
    int64_t ahead = workers == 0 ? 0 : sb_max(BATCHES_AHEAD, 1 + sb_divide_up(workers, parts));
    int64_t slots = sb_min(1 + ahead, sb_max(loader->end - loader->next, 1));

    loader->slots = sb_allocate(slots, sizeof(slot));
    loader->workers = sb_allocate(workers, sizeof(pthread_t));
    if (!loader->slots || !loader->workers)
        return SB_NO_MEMORY;
    while (loader->slot_count < slots) {
        sb_batch *batch = &loader->slots[loader->slot_count++].batch;
        SB_TRY(sb_batch_allocate(sampler, batch));
        SB_TRY(sb_batch_allocate_images(sampler, loader->size, canvas, batch));
    }
    if (loader->split == SB_TRAIN_SPLIT)
        SB_TRY(sb_epoch_order_allocate(sampler, &loader->order));
    for (; loader->running < workers; loader->running++) {
        errno = pthread_create(&loader->workers[loader->running], NULL, work, loader);
        if (errno)
            return SB_FAIL_ERRNO("cannot start %d data workers", workers);
    }
    return SB_OK;
}

static sb_status create(sb_loader plan, int64_t first, sb_loader **loader) {
    sb_loader *made = sb_allocate(1, sizeof *made);
    if (!made)
        return SB_NO_MEMORY;
    *made = plan;
    made->next = made->held = made->outlined = made->unclaimed = first;
    pthread_mutex_init(&made->mutex, NULL);
    pthread_cond_init(&made->made, NULL);
    pthread_cond_init(&made->freed, NULL);
    sb_status status = start(made);
    if (status == SB_OK)
        *loader = made;
    else
        sb_loader_destroy(made);
    return status;
}

sb_status sb_loader_create(const sb_sampler *sampler, int64_t first, int64_t end, sb_loader **loader) {
    return create((sb_loader){sampler, SB_TRAIN_SPLIT, sampler->batch_size, end}, first, loader);
}

sb_status sb_loader_create_for_test(const sb_sampler *sampler, sb_data_split split, int64_t size, int64_t first,
                                    int64_t end, sb_loader **loader) {
    return create((sb_loader){sampler, split, size, end}, first, loader);
}

sb_status sb_loader_next(sb_loader *loader, const sb_batch **batch) {
    double asked = sb_now();
    pthread_mutex_lock(&loader->mutex);
    loader->held = loader->next++;
    pthread_cond_broadcast(&loader->freed);
    while (loader->unclaimed == loader->held) // rather than wait idle
        make_part(loader);
    const slot *wanted = slot_of(loader, loader->held);
    while (wanted->finished < wanted->batch.count)
        pthread_cond_wait(&loader->made, &loader->mutex);
    pthread_mutex_unlock(&loader->mutex);
    loader->seconds_waited = sb_now() - asked;
    *batch = &wanted->batch;
    return wanted->status == SB_OK ? SB_OK : SB_FAIL(wanted->status, "%s", wanted->error);
}

double sb_loader_seconds_waited(const sb_loader *loader) {
    return loader->seconds_waited;
}

void sb_loader_destroy(sb_loader *loader) {
    if (!loader)
        return;
    pthread_mutex_lock(&loader->mutex);
    loader->stopping = true;
    pthread_cond_broadcast(&loader->freed);
    pthread_mutex_unlock(&loader->mutex);
    for (int i = 0; i < loader->running; i++)
        pthread_join(loader->workers[i], NULL);
    for (int i = 0; i < loader->slot_count; i++)
        sb_batch_release(&loader->slots[i].batch);
    pthread_cond_destroy(&loader->made);
    pthread_cond_destroy(&loader->freed);
    pthread_mutex_destroy(&loader->mutex);
    sb_free(loader->order.samples);
    sb_free(loader->workers);
    sb_free(loader->slots);
    sb_free(loader);
}
