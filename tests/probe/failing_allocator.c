// Preloaded, it makes the allocation that FAIL_ALLOCATION names fail: "own 7" is the seventh that sb_allocate asks for,
// "any 7" the seventh of all, libraries included, and "any 7+" all from that one on. At the exit it writes to the file
// ALLOCATION_REPORT how many of both kinds were asked for, and how many blocks were never freed.
#include <dlfcn.h>
#include <errno.h>
#include <pwd.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static atomic_long asked[2], live; // any, own
static long failing[2];
static bool keeps_failing;
static pid_t watched;
static atomic_bool is_spared;

static bool fails(bool is_own) {
    if (!watched || is_spared)
        return false;
    long number[2] = {++asked[0], is_own ? ++asked[1] : 0};
    for (int kind = 0; kind < 2; kind++)
        if (failing[kind] && (keeps_failing ? number[kind] >= failing[kind] : number[kind] == failing[kind])) {
            errno = ENOMEM;
            return true;
        }
    return false;
}

// The next one in line, which may be a sanitizer's.
#define NEXT(name)                                                                                                     \
    static __typeof__(name) *next;                                                                                     \
    if (!next)                                                                                                         \
    *(void **)&next = dlsym(RTLD_NEXT, #name)

static void *counted(void *block) {
    live += block != NULL;
    return block;
}

EXPORTED void *malloc(size_t size) {
    NEXT(malloc);
    free(NULL); // looks it up now: once a look-up has failed, the next one calls free on the message
    return fails(false) ? NULL : counted(next(size));
}

EXPORTED void *calloc(size_t nmemb, size_t size) {
    NEXT(calloc);
    return fails(false) ? NULL : counted(next(nmemb, size));
}

EXPORTED void *realloc(void *ptr, size_t size) {
    NEXT(realloc);
    if (size > 0 && fails(false))
        return NULL;
    live += !ptr - (ptr && size == 0);
    return next(ptr, size);
}

EXPORTED int posix_memalign(void **memptr, size_t alignment, size_t size) {
    NEXT(posix_memalign);
    int code = fails(true) ? ENOMEM : next(memptr, alignment, size);
    live += code == 0;
    return code;
}

EXPORTED void free(void *ptr) {
    NEXT(free);
    live -= ptr != NULL;
    next(ptr);
}

// The C library's look-up of users aborts when it has no memory.
EXPORTED struct passwd *getpwuid(uid_t uid) {
    NEXT(getpwuid);
    is_spared = true;
    struct passwd *account = next(uid);
    is_spared = false;
    return account;
}

// It loses a block when one of its own fails, so it fails only as a whole.
EXPORTED int setenv(const char *name, const char *value, int replace) {
    NEXT(setenv);
    if (fails(false))
        return -1;
    is_spared = true;
    int result = next(name, value, replace);
    is_spared = false;
    return result;
}

__attribute__((constructor)) static void start(void) {
    const char *wish = getenv("FAIL_ALLOCATION");
    if (wish) {
        failing[strncmp(wish, "own", 3) == 0] = strtol(wish + 3, NULL, 10);
        keeps_failing = strchr(wish, '+');
    }
    unsetenv("LD_PRELOAD"); // a recorded command is spared
    watched = getpid();
}

__attribute__((destructor)) static void report(void) {
    const char *path = getenv("ALLOCATION_REPORT");
    if (watched != getpid() || !path)
        return;
    watched = 0;
    FILE *file = fopen(path, "we");
    int descriptor = file ? dup(fileno(file)) : -1;
    if (file)
        fclose(file);
    // As under Valgrind, the C library lets go of its caches. A sanitizer looks for leaks by itself.
    void (*free_caches)(void);
    *(void **)&free_caches = dlsym(RTLD_DEFAULT, "__libc_freeres");
    bool counts_leaks = free_caches && !dlsym(RTLD_DEFAULT, "__asan_init");
    if (counts_leaks)
        free_caches();
    char line[80];
    int length =
        snprintf(line, sizeof line, "%ld %ld %ld", (long)asked[0], (long)asked[1], counts_leaks ? (long)live : 0);
    if (writev(descriptor, &(struct iovec){line, (size_t)length}, 1) != length) // since a write may be made to fail
        abort();
}
