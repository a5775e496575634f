#include "engine/data/loader.h"

#include <errno.h>
#include <pthread.h>

#include "base/fpu.h"
#include "base/integers.h"

enum { SLOTS_PER_WORKER = 2 };

typedef struct {
    sb_batch batch;
    int64_t ready_step; // -1 until a batch is made
} slot;

typedef struct {
    sb_loader *loader;
    pthread_t handle;
    sb_epoch_order order;
} worker;

// Step s goes into slot s % slot_count, once the consumer has let go of the step that was there.
struct sb_loader {
    const sb_sampler *sampler;
    int64_t first, steps;
    slot *slots;
    worker *workers; // one even if none runs, for its order
    int slot_count, worker_count, running;

    pthread_mutex_t mutex;
    pthread_cond_t made, freed;
    int64_t next_to_make, held; // `held` is the consumer's current step
    bool stopping;
};

static void *work(void *argument) {
    worker *self = argument;
    sb_loader *loader = self->loader;
    sb_fpu_enter();
    pthread_mutex_lock(&loader->mutex);
    while (!loader->stopping && loader->next_to_make < loader->steps) {
        if (loader->next_to_make >= sb_max(loader->held, loader->first) + loader->slot_count) {
            pthread_cond_wait(&loader->freed, &loader->mutex);
            continue;
        }
        int64_t step = loader->next_to_make++;
        slot *target = &loader->slots[step % loader->slot_count];
        pthread_mutex_unlock(&loader->mutex);
        sb_make_training_batch(loader->sampler, step, &self->order, &target->batch);
        pthread_mutex_lock(&loader->mutex);
        target->ready_step = step;
        pthread_cond_signal(&loader->made);
    }
    pthread_mutex_unlock(&loader->mutex);
    return NULL;
}

static sb_status start(sb_loader *loader, int workers) {
    loader->slots = sb_allocate(SLOTS_PER_WORKER * workers + 1, sizeof(slot));
    loader->workers = sb_allocate(workers + 1, sizeof(worker));
    if (!loader->slots || !loader->workers)
        return SB_NO_MEMORY;
    while (loader->slot_count < SLOTS_PER_WORKER * workers + 1) {
        slot *next = &loader->slots[loader->slot_count++];
        next->ready_step = -1;
        SB_TRY(sb_batch_allocate(loader->sampler, &next->batch));
    }
    while (loader->worker_count < sb_max(workers, 1)) {
        worker *next = &loader->workers[loader->worker_count++];
        *next = (worker){.loader = loader, .order.epoch = -1};
        next->order.samples = sb_allocate(loader->sampler->dataset->split[SB_TRAIN_SPLIT].count, sizeof(int32_t));
        if (!next->order.samples)
            return SB_NO_MEMORY;
    }
    for (; loader->running < workers; loader->running++) {
        worker *next = &loader->workers[loader->running];
        errno = pthread_create(&next->handle, NULL, work, next);
        if (errno)
            return SB_FAIL_ERRNO("cannot start %d data workers", workers);
    }
    return SB_OK;
}

sb_status sb_loader_create(const sb_sampler *sampler, int workers, int64_t first, int64_t steps, sb_loader **loader) {
    sb_loader *made = sb_allocate(1, sizeof *made);
    if (!made)
        return SB_NO_MEMORY;
    *made = (sb_loader){.sampler = sampler, .first = first, .steps = steps, .next_to_make = first, .held = first - 1};
    pthread_mutex_init(&made->mutex, NULL);
    pthread_cond_init(&made->made, NULL);
    pthread_cond_init(&made->freed, NULL);
    sb_status status = start(made, workers);
    if (status == SB_OK)
        *loader = made;
    else
        sb_loader_destroy(made);
    return status;
}

const sb_batch *sb_loader_next(sb_loader *loader) {
    if (loader->running == 0) {
        sb_make_training_batch(loader->sampler, ++loader->held, &loader->workers[0].order, &loader->slots[0].batch);
        return &loader->slots[0].batch;
    }
    pthread_mutex_lock(&loader->mutex);
    const slot *next = &loader->slots[++loader->held % loader->slot_count];
    pthread_cond_signal(&loader->freed);
    while (next->ready_step != loader->held)
        pthread_cond_wait(&loader->made, &loader->mutex);
    pthread_mutex_unlock(&loader->mutex);
    return &next->batch;
}

void sb_loader_destroy(sb_loader *loader) {
    if (!loader)
        return;
    pthread_mutex_lock(&loader->mutex);
    loader->stopping = true;
    pthread_cond_broadcast(&loader->freed);
    pthread_mutex_unlock(&loader->mutex);
    for (int i = 0; i < loader->running; i++)
        pthread_join(loader->workers[i].handle, NULL);
    for (int i = 0; i < loader->worker_count; i++)
        sb_free(loader->workers[i].order.samples);
    for (int i = 0; i < loader->slot_count; i++)
        sb_batch_release(&loader->slots[i].batch);
    pthread_cond_destroy(&loader->made);
    pthread_cond_destroy(&loader->freed);
    pthread_mutex_destroy(&loader->mutex);
    sb_free(loader->workers);
    sb_free(loader->slots);
    sb_free(loader);
}
