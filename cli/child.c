#include "cli/child.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/files.h"
#include "base/integers.h"

static const int relayed[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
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

sb_status cli_child_start(const char *const *words, cli_child *child) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    const struct sigaction action = {.sa_sigaction = relay, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigaction on_child;
    sigaction(SIGCHLD, &action, &on_child); // first: while it is ignored, a child's status is thrown away
    *child = (cli_child){.pid = fork()};
    if (child->pid == 0) {
        sigaction(SIGCHLD, &on_child, NULL);
        sigprocmask(SIG_SETMASK, &before, NULL);
        execvp(words[0], (char *const *)words);
        int refusal = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
        perror(words[0]);
        _exit(refusal);
    }
    sb_status status = child->pid > 0 ? SB_OK : SB_FAIL_ERRNO("cannot run %s", words[0]);
    running = child->pid > 0 ? child->pid : 0;
    for (int i = 0; i < SB_COUNT(relayed); i++) {
        struct sigaction inherited;
        sigaction(relayed[i], NULL, &inherited);
        if (inherited.sa_handler != SIG_IGN) // as under nohup, where a hang-up interrupts nothing
            sigaction(relayed[i], &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN); // a closed stderr, or a limit on file sizes, must not cost the training its parent
    signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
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
