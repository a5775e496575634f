#include "tests/standin/threads.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "capture/fingerprint.h"
#include "tests/standin/standin.h"

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 128 << 10, MOST_SHARED_BYTES = 48 << 10 };

typedef enum { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE } thread_state;

// swapcontext makes a system call, which would take most of the time. It only starts each thread's stack.
typedef struct {
    void *resume[5];
} context;

typedef struct {
    context context;
    bool has_stack;
    thread_state state;
    uint64_t offered[2]; // to shuffles, in turn, since a thread may reach the next before all have left the last
    unsigned shuffles;
} thread;

standin_indices standin_current;

static struct {
    const standin_kernel *kernel;
    const void *arguments;
    thread threads[MOST_THREADS];
    context scheduler;
    void *shared;
    size_t shared_bytes;
    uint64_t random;
} grid;

// Other threads run in the middle of these, so GCC must not conclude from their bodies which registers survive.
#if __has_attribute(noipa)
#define SWITCHES __attribute__((noipa, no_sanitize("address", "undefined")))
#else
#define SWITCHES __attribute__((noinline, no_sanitize("address", "undefined")))
#endif

SWITCHES static void jump_to(context *to) {
    __builtin_longjmp(to->resume, 1);
}

SWITCHES static void switch_to(context *from, context *to) {
    if (!__builtin_setjmp(from->resume))
        jump_to(to);
}

static thread *current(void) {
    return &grid.threads[standin_current.thread.x];
}

static void wait_as(thread_state state) {
    current()->state = state;
    switch_to(&current()->context, &grid.scheduler);
}

static void run_kernels(void) {
    for (;;) {
        grid.kernel->run(grid.arguments);
        wait_as(DONE);
    }
}

SWITCHES static void start_on_new_stack(void) {
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack.ss_size = STACK_BYTES;
    start.uc_stack.ss_sp = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start.uc_stack.ss_sp == MAP_FAILED)
        standin_violation("there is no memory for a thread's stack");
    makecontext(&start, run_kernels, 0);
    if (!__builtin_setjmp(grid.scheduler.resume))
        setcontext(&start);
}

static void resume(unsigned index) {
    standin_current.thread.x = index;
    if (current()->has_stack) {
        switch_to(&grid.scheduler, &current()->context);
    } else {
        current()->has_stack = true;
        start_on_new_stack();
    }
}

// An order of `count` things: ascending, descending, or from 2 on a new random one each time.
typedef struct {
    uint64_t count, first, step;
} order;

static order order_of(unsigned count, long kind) {
    if (kind < 2)
        return kind == 0 ? (order){count, 0, 1} : (order){count, count - 1, count - 1};
    static const uint64_t primes[] = {2147483647, 2147483659, 2147483693, 2147483713, 2147483743, 2147483777};
    grid.random = sb_hash_append(grid.random, (uint64_t)kind);
    return (order){count, grid.random % count, primes[(grid.random >> 32) % 6] % count};
}

static unsigned nth(order by, unsigned n) {
    return (unsigned)((by.first + n * by.step) % by.count);
}

// A warp runs ahead of the others as far as it can.
static void run_warp(unsigned warp, long kind) {
    thread *lanes = &grid.threads[(size_t)warp * WARP];
    for (;;) {
        order by = order_of(WARP, kind);
        int waiting = 0;
        for (unsigned i = 0; i < WARP; i++) {
            unsigned lane = nth(by, i);
            if (lanes[lane].state != DONE)
                resume(warp * WARP + lane);
            waiting += lanes[lane].state == AT_WARP_BARRIER;
        }
        if (waiting == 0)
            return;
        if (waiting < WARP)
            standin_violation("only %d lanes of a warp came to a shuffle or barrier that names all", waiting);
    }
}

static void run_block(unsigned threads, long kind) {
    for (unsigned i = 0; i < threads; i++) {
        grid.threads[i].state = READY;
        grid.threads[i].shuffles = 0;
    }
    if (grid.shared)
        memset(grid.shared, 0xFF, grid.shared_bytes);
    for (unsigned waiting = threads; waiting > 0;) {
        if (waiting < threads)
            standin_violation("only %u of a block's %u threads came to __syncthreads", waiting, threads);
        order by = order_of(threads / WARP, kind);
        for (unsigned i = 0; i < threads / WARP; i++)
            run_warp(nth(by, i), kind);
        waiting = 0;
        for (unsigned i = 0; i < threads; i++)
            waiting += grid.threads[i].state == AT_BLOCK_BARRIER;
    }
}

void standin_run_grid(const standin_kernel *kernel, unsigned blocks, unsigned threads, const void *arguments) {
    if (threads % WARP != 0 || threads > MOST_THREADS)
        standin_violation("a block of %u threads is not whole warps, up to %d", threads, MOST_THREADS);
    long kind = standin_setting("ORDER", 0);
    grid.kernel = kernel;
    grid.arguments = arguments;
    standin_current.blocks.x = blocks;
    order by = order_of(blocks, kind);
    for (unsigned i = 0; i < blocks; i++) {
        standin_current.block.x = nth(by, i);
        run_block(threads, kind);
    }
    free(grid.shared);
    grid.shared = NULL;
}

void *standin_shared_memory(size_t bytes) {
    if (!grid.shared) {
        if (bytes > MOST_SHARED_BYTES || posix_memalign(&grid.shared, 16, bytes) != 0)
            standin_violation("a block cannot have %zu bytes of shared memory", bytes);
        memset(grid.shared, 0xFF, grid.shared_bytes = bytes);
    }
    if (bytes != grid.shared_bytes)
        standin_violation("a kernel may have one SB_SHARED variable");
    return grid.shared;
}

void standin_sync_block(void) {
    wait_as(AT_BLOCK_BARRIER);
}

void standin_sync_warp(void) {
    wait_as(AT_WARP_BARRIER);
}

uint64_t standin_shuffle_down(uint64_t value, unsigned distance) {
    unsigned turn = current()->shuffles++ % 2;
    current()->offered[turn] = value;
    standin_sync_warp();
    return standin_current.thread.x % WARP + distance < WARP ? current()[distance].offered[turn] : value;
}
