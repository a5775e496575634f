#include "cli/child.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/integers.h"

// A closed stderr, or a limit on file sizes, must not cost the training its parent: the last two are ignored.
static const int handled[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ};
static struct sigaction inherited[SB_COUNT(handled)];
static bool is_handling;
static volatile sig_atomic_t running, asked_to_stop;

static bool asks_to_stop(int signal) {
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP;
}

// What the terminal sends reaches the child by itself. SIGCHLD is caught only to end a wait.
static void relay(int signal, siginfo_t *origin, void *context) {
    (void)context;
    if (asks_to_stop(signal))
        asked_to_stop = 1;
    if (signal != SIGCHLD && running && origin->si_code != SI_KERNEL && origin->si_pid != running)
        kill(running, signal);
}

int cli_check_program(sb_arena *arena, const char *name) {
    const char *folders = strchr(name, '/') ? "" : getenv("PATH");
    bool exists = false;
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        const char *path = sb_arena_format(arena, "%.*s%s%s", length, at, length ? "/" : "", name);
        if (access(path, X_OK) == 0 && !sb_is_folder(path))
            return 0;
        exists |= sb_path_exists(path);
        if (!*(at += length))
            break;
    }
    if (sb_ends_with(name, ".py"))
        sb_set_error("cannot run %s by itself; write: -- python %s", name, name);
    else
        sb_set_error("cannot run %s: %s", name, exists ? "it is not an executable file" : "no such command");
    return exists ? EXIT_NOT_RUNNABLE : EXIT_NOT_FOUND;
}

static void take_signals(void) {
    for (int i = 0; i < SB_COUNT(handled) && !is_handling; i++) {
        sigaction(handled[i], NULL, &inherited[i]);
        // Under nohup a hang-up interrupts nothing. But while SIGCHLD is ignored, a child's status is thrown away.
        if (handled[i] == SIGPIPE || handled[i] == SIGXFSZ)
            signal(handled[i], SIG_IGN);
        else if (handled[i] == SIGCHLD || inherited[i].sa_handler != SIG_IGN)
            sigaction(handled[i], &(struct sigaction){.sa_sigaction = relay, .sa_flags = SA_SIGINFO | SA_RESTART},
                      NULL);
    }
    is_handling = true;
}

// As fork. The child has the signals as we were given them.
static pid_t split(void) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    take_signals();
    pid_t pid = fork();
    for (int i = 0; pid == 0 && i < SB_COUNT(handled); i++)
        sigaction(handled[i], &inherited[i], NULL);
    is_handling = pid != 0;
    running = pid > 0 ? pid : 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

sb_status cli_child_start(const char *const *words, cli_child *child) {
    *child = (cli_child){.pid = split()};
    if (child->pid == 0) {
        execvp(words[0], (char *const *)words);
        int refusal = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
        perror(words[0]);
        _exit(refusal);
    }
    return child->pid > 0 ? SB_OK : SB_FAIL_ERRNO("cannot run %s", words[0]);
}

static sb_status await_call(cli_child *child, const char *error) {
    if (child->pid < 0)
        return SB_FAIL_ERRNO("cannot start a process");
    cli_child_has_ended(child, true);
    if (cli_child_was_interrupted(child))
        return SB_FAIL(SB_SYSTEM, "interrupted");
    if (WIFSIGNALED(child->status))
        return SB_FAIL(SB_SYSTEM, "the run was killed by signal %d", WTERMSIG(child->status));
    return child->status == 0 ? SB_OK : SB_FAIL(SB_SYSTEM, "%s", *error ? error : "the run broke down");
}

sb_status cli_child_call(sb_status (*function)(void *context), void *context, int output) {
    if (asked_to_stop)
        return SB_FAIL(SB_SYSTEM, "interrupted");
    char *error = mmap(NULL, SB_ERROR_CAPACITY, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (error == MAP_FAILED)
        return SB_FAIL_MEMORY();
    cli_child child = {.pid = split()};
    if (child.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        sb_status status = function(context);
        snprintf(error, SB_ERROR_CAPACITY, "%s", sb_last_error());
        _exit(status != SB_OK);
    }
    sb_status status = await_call(&child, error);
    munmap(error, SB_ERROR_CAPACITY);
    return status;
}

bool cli_is_asked_to_stop(void) {
    return asked_to_stop;
}

bool cli_child_has_ended(cli_child *child, bool wait) {
    if (!child->ended && waitpid(child->pid, &child->status, wait ? 0 : WNOHANG) == child->pid) {
        child->ended = true;
        running = 0;
    }
    return child->ended;
}

bool cli_child_was_interrupted(const cli_child *child) {
    return asked_to_stop || (WIFSIGNALED(child->status) && asks_to_stop(WTERMSIG(child->status)));
}

int cli_child_pass_on(const cli_child *child) {
    if (!WIFSIGNALED(child->status))
        return WEXITSTATUS(child->status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); // ours would overwrite the child's
    signal(WTERMSIG(child->status), SIG_DFL);
    raise(WTERMSIG(child->status));
    return 128 + WTERMSIG(child->status);
}
