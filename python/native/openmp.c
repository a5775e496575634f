// Between ops, torch's OpenMP threads spin on the cores that threads of our own would need. So we use theirs, by the
// entry point that GCC's, LLVM's and Intel's runtimes all have.
#include <dlfcn.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/integers.h"
#include "base/modules.h"
#include "python/native/library.h"

enum { LEAST_BYTES_PER_TASK = 128 << 10 };
// Where cores are scarce, waiting for the team takes milliseconds. After such a loss we work alone for so many times
// as long, which bounds the waste.
enum { REST_PER_LOSS = 40 };

typedef struct {
    void (*parallel)(void (*work)(void *), void *context, unsigned threads, unsigned flags);
    int (*most_threads)(void), (*team_size)(void), (*thread)(void);
    pid_t process; // a forked child has the runtime's record of its threads, but not the threads
    double resting_until;
} runtime;

static _Thread_local runtime borrowed;

typedef struct {
    runtime *openmp;
    int64_t count;
    sb_task *task;
    void *context;
    double own_seconds; // of the calling thread's task
} job;

// Torch deals out a tensor in the same order, so a thread tends to find its part in its own cache.
static void work(void *context) {
    job *self = context;
    int thread = self->openmp->thread();
    double start = sb_now();
    for (int64_t task = thread; task < self->count; task += self->openmp->team_size())
        self->task(self->context, task, thread);
    if (thread == 0)
        self->own_seconds = sb_now() - start;
}

// With the whole team, as torch does. For a smaller one, GCC's runtime would end threads and later start others.
static void run(void *threads, int64_t count, sb_task *task, void *context) {
    job self = {threads, count, task, context};
    double start = sb_now();
    self.openmp->parallel(work, &self, 0, 0);
    double end = sb_now(), loss = end - start - self.own_seconds * (double)count;
    self.openmp->resting_until = end + REST_PER_LOSS * (loss < 0.1 ? loss : 0.1); // more was a suspended process
}

int sb_library_borrow_threads(const char *library_path, int threads) {
    runtime found = {.process = getpid()};
    void *library = dlopen(library_path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library || !sb_find_function(library, "GOMP_parallel", &found.parallel) ||
        !sb_find_function(library, "omp_get_max_threads", &found.most_threads) ||
        !sb_find_function(library, "omp_get_num_threads", &found.team_size) ||
        !sb_find_function(library, "omp_get_thread_num", &found.thread) || found.most_threads() != threads)
        return 0;
    borrowed = found;
    return 1;
}

sb_team sb_openmp_team(int64_t bytes) {
    int64_t worthwhile = bytes / LEAST_BYTES_PER_TASK;
    if (worthwhile < 2 || !borrowed.parallel || borrowed.process != getpid() || sb_now() < borrowed.resting_until)
        return (sb_team){.most_tasks = 1};
    return (sb_team){(int)sb_min(worthwhile, borrowed.most_threads()), run, &borrowed};
}

sb_team sb_whole_openmp_team(int threads) {
    return (sb_team){threads, run, &borrowed};
}
