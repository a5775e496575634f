#include "base/pool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/fpu.h"
#include "base/integers.h"
#include "base/memory.h"

// A step is hundreds of short jobs, and waking a thread takes longer than many of them. So an idle thread spins for
// some microseconds, then yields for about a millisecond, and only then sleeps.
enum { SPINS = 200, YIELDS = 2000 };
// A few tasks a thread even out cores that run at different speeds.
enum { TASKS_PER_THREAD = 4 };

typedef struct {
    // Each thread starts with its own stretch of the tasks, so that from job to job it meets the part of a tensor that
    // is in its cache. This is what is left of it: the first in the low half, and the end in the high one.
    alignas(SB_ALIGNMENT) atomic_uint_least64_t stretch;
    sb_pool *pool;
    pthread_t handle;
    int index;
} worker;

struct sb_pool {
    // The job. A thread reads it only while it holds a task, and the next job is not posted until all are finished.
    sb_task *task;
    void *context;
    atomic_llong unclaimed, unfinished;

    alignas(SB_ALIGNMENT) atomic_int sleepers;
    atomic_bool stopping;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    sb_team team;         // whose `run` is NULL if the threads are our own
    int threads, started; // the caller counts in both
    worker workers[];     // the first stands for the caller
};

static void wait_a_moment(int round) {
    if (round >= SPINS) {
        sched_yield();
        return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield");
#endif
}

// The owner takes from the front, and others from the back. Returns -1 if none is left.
static int64_t claim(worker *owner, bool is_own) {
    uint_least64_t left = atomic_load(&owner->stretch);
    while ((uint32_t)left < left >> 32)
        if (atomic_compare_exchange_weak(&owner->stretch, &left, is_own ? left + 1 : left - (UINT64_C(1) << 32)))
            return is_own ? (int64_t)(uint32_t)left : (int64_t)(left >> 32) - 1;
    return -1;
}

static void run_unclaimed_tasks(sb_pool *pool, int thread) {
    for (int other = 0; other < pool->threads && atomic_load(&pool->unclaimed) > 0; other++) {
        for (int64_t task; (task = claim(&pool->workers[(thread + other) % pool->threads], other == 0)) >= 0;) {
            atomic_fetch_sub(&pool->unclaimed, 1);
            pool->task(pool->context, task, thread);
            atomic_fetch_sub(&pool->unfinished, 1);
        }
    }
}

static bool is_wanted(sb_pool *pool) {
    return atomic_load(&pool->unclaimed) > 0 || atomic_load(&pool->stopping);
}

static void wait_until_wanted(sb_pool *pool) {
    for (int round = 0; round < SPINS + YIELDS; round++) {
        if (is_wanted(pool))
            return;
        wait_a_moment(round);
    }
    pthread_mutex_lock(&pool->mutex);
    atomic_fetch_add(&pool->sleepers, 1);
    while (!is_wanted(pool))
        pthread_cond_wait(&pool->wake, &pool->mutex);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->mutex);
}

static void wake_sleepers(sb_pool *pool) {
    if (atomic_load(&pool->sleepers) == 0)
        return;
    pthread_mutex_lock(&pool->mutex);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->mutex);
}

static void *work(void *argument) {
    const worker *self = argument;
    sb_fpu_enter(); // a new thread inherits its creator's state
    while (!atomic_load(&self->pool->stopping)) {
        run_unclaimed_tasks(self->pool, self->index);
        wait_until_wanted(self->pool);
    }
    return NULL;
}

sb_status sb_pool_borrow(sb_team team, sb_pool **pool) {
    int threads = team.most_tasks;
    if (threads < 1 || threads > SB_MAX_THREADS)
        return SB_FAIL(SB_INVALID, "the thread count must be from 1 to %d, not %d", SB_MAX_THREADS, threads);
    sb_pool *made = *pool = sb_allocate(1, sizeof *made + (size_t)threads * sizeof(worker));
    if (!made)
        return SB_NO_MEMORY;
    pthread_mutex_init(&made->mutex, NULL);
    pthread_cond_init(&made->wake, NULL);
    made->team = team;
    made->threads = threads;
    made->started = 1;
    return SB_OK;
}

sb_status sb_pool_create(int threads, sb_pool **pool) {
    sb_pool *made;
    SB_TRY(sb_pool_borrow((sb_team){.most_tasks = threads}, &made));
    for (; made->started < threads; made->started++) {
        worker *next = &made->workers[made->started];
        next->pool = made;
        next->index = made->started;
        int error = pthread_create(&next->handle, NULL, work, next);
        if (error) {
            sb_pool_destroy(made);
            errno = error;
            return SB_FAIL_ERRNO("cannot start %d threads", threads);
        }
    }
    *pool = made;
    return SB_OK;
}

static void work_in_team(void *pool, int64_t member, int thread) {
    (void)thread;
    sb_fpu_state found = sb_fpu_enter();
    run_unclaimed_tasks(pool, (int)member);
    sb_fpu_leave(found);
}

void sb_pool_destroy(sb_pool *pool) {
    if (!pool)
        return;
    atomic_store(&pool->stopping, true);
    wake_sleepers(pool);
    for (int i = 1; i < pool->started; i++)
        pthread_join(pool->workers[i].handle, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->mutex);
    sb_free(pool);
}

int sb_pool_threads(const sb_pool *pool) {
    return pool ? pool->threads : 1;
}

void sb_pool_run(sb_pool *pool, int64_t count, sb_task *task, void *context) {
    sb_fpu_state found = sb_fpu_enter();
    if (count <= 1 || sb_pool_threads(pool) == 1) {
        for (int64_t i = 0; i < count; i++)
            task(context, i, 0);
    } else {
        pool->task = task;
        pool->context = context;
        atomic_store(&pool->unfinished, count);
        atomic_store(&pool->unclaimed, count);
        for (int i = 0; i < pool->threads; i++)
            atomic_store(&pool->workers[i].stretch, (uint64_t)sb_part_start(count, pool->threads, i + 1) << 32 |
                                                        (uint64_t)sb_part_start(count, pool->threads, i));
        if (pool->team.run)
            pool->team.run(pool->team.threads, pool->team.most_tasks, work_in_team, pool);
        wake_sleepers(pool);
        run_unclaimed_tasks(pool, 0);
        for (int round = 0; atomic_load(&pool->unfinished) > 0; round += round < SPINS)
            wait_a_moment(round);
    }
    sb_fpu_leave(found);
}

int64_t sb_pool_task_count(const sb_pool *pool, int64_t work, int64_t grain) {
    int64_t threads = sb_pool_threads(pool), worthwhile = sb_max(1, work / sb_max(grain, 1));
    if (threads == 1 || worthwhile < threads)
        return sb_min(threads, worthwhile);
    return sb_min(worthwhile / threads, TASKS_PER_THREAD) * threads;
}
