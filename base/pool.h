// A pool of compute threads. Tasks go to whichever thread is free, so no result may depend on which thread ran one.
#pragma once

#include <stdint.h>

#include "base/error.h"

enum { SB_MAX_THREADS = 1024 };

typedef struct sb_pool sb_pool;

// `thread` is below sb_pool_threads, and serves to pick scratch memory.
typedef void sb_task(void *context, int64_t task, int thread);

// Threads that someone else owns. `run` calls `task` for 0 to count - 1, and returns when all are done.
typedef struct {
    int most_tasks;
    void (*run)(void *threads, int64_t count, sb_task *task, void *context);
    void *threads;
} sb_team;

// The caller is one of the `threads`.
sb_status sb_pool_create(int threads, sb_pool **pool) SB_MUST_USE;
// One with `most_tasks` threads, which are the team's.
sb_status sb_pool_borrow(sb_team team, sb_pool **pool) SB_MUST_USE;
void sb_pool_destroy(sb_pool *pool);

// A NULL pool is the calling thread alone.
int sb_pool_threads(const sb_pool *pool);
// Runs tasks 0 to count - 1, fewer than 2^32, in the IEEE default floating-point state, and returns when all are done.
// One caller at a time, and never from inside a task.
void sb_pool_run(sb_pool *pool, int64_t count, sb_task *task, void *context);

// How many tasks to make of `work` units, when fewer than `grain` are not worth handing to another thread.
int64_t sb_pool_task_count(const sb_pool *pool, int64_t work, int64_t grain);
