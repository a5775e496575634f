#include "tests/c/forked_ranks.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/kernels/gpu/driver.h"
#include "tests/c/support.h"

enum { MOST_SECONDS = 120 }; // only so that a fault cannot hang the tests

static struct {
    atomic_int arrivals;
    sb_nccl_id id;
} * shared;

void meet(forked_rank self) {
    int awaited = (atomic_fetch_add(&shared->arrivals, 1) / self.size + 1) * self.size;
    while (atomic_load(&shared->arrivals) < awaited)
        usleep(200);
}

void share_id(forked_rank self, sb_nccl_id *id) {
    if (self.rank == 0)
        shared->id = *id;
    meet(self);
    *id = shared->id;
    meet(self);
}

static _Noreturn void be_rank(forked_rank self, void (*work)(forked_rank self), int errors) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(MOST_SECONDS);
    dup2(errors, STDERR_FILENO);
    setenv("TMPDIR", scratch_path(""), true); // for what a killed rank leaves
    setenv("CMOCKA_TEST_ABORT", "1", true);   // or a failed check would go on to the next test
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    work(self);
    exit(EXIT_SUCCESS);
}

static int wait_for(pid_t *ranks, int size) {
    int failure = 0;
    for (int left = size, status; left > 0; left--) {
        pid_t ended = wait(&status);
        failure = failure ? failure : WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        for (int rank = 0; rank < size; rank++) {
            if (ranks[rank] == ended)
                ranks[rank] = 0;
            else if (ranks[rank] && failure)
                kill(ranks[rank], SIGKILL);
        }
    }
    return failure;
}

ranks_outcome fork_ranks(int size, void (*work)(forked_rank self), const void *argument) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int errors = open(scratch_path("errors"), O_RDWR | O_CREAT | O_TRUNC | O_APPEND, 0600);
    CHECK(shared != MAP_FAILED && errors >= 0 && size <= SB_MOST_GPUS, "cannot prepare %d ranks", size);
    fflush(NULL);
    pid_t ranks[SB_MOST_GPUS];
    for (int rank = 0; rank < size; rank++) {
        ranks[rank] = fork();
        CHECK(ranks[rank] >= 0, "cannot fork");
        if (ranks[rank] == 0)
            be_rank((forked_rank){rank, size, argument}, work, errors);
    }
    ranks_outcome outcome = {wait_for(ranks, size)};
    CHECK(pread(errors, outcome.errors, sizeof outcome.errors - 1, 0) >= 0, "cannot read what the ranks said");
    close(errors);
    munmap(shared, sizeof *shared);
    return outcome;
}

void run_ranks(int size, void (*work)(forked_rank self), const void *argument) {
    ranks_outcome outcome = fork_ranks(size, work, argument);
    CHECK(outcome.status == 0, "one of %d ranks ended with status %d: %s", size, outcome.status, outcome.errors);
}
