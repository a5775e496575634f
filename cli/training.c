#include "cli/training.h"

#include <signal.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/numbers.h"
#include "cli/examples.h"
#include "cli/progress.h"
#include "engine/kernels/gpu/driver.h"
#include "engine/kernels/known_answers.h"

enum { USUAL_RANK_TIMEOUT = 300, LONGEST_RANK_TIMEOUT = 1000000 };

const char *const cli_devices[] = {"cpu", "cuda", NULL};

typedef struct {
    cli_progress progress;
    bool is_rank;
} listener;

static volatile sig_atomic_t asked_to_stop;

static void ask_to_stop(int number) {
    (void)number;
    asked_to_stop = 1;
}

// One request may come as two signals: timeout(1) sends one to the process, and one to its group.
static void ask_or_insist(int number) {
    static const double echo_seconds = 0.5;
    static _Atomic double first_asked;
    if (!asked_to_stop) {
        first_asked = sb_now();
        asked_to_stop = 1;
    } else if (number != SIGHUP && sb_now() - first_asked > echo_seconds) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

// Until now a signal has killed, and left every file as it was. From here on the first ends the run in good order after
// its step, and a later one kills. Not so for a rank, which may hear from both a scheduler and the launcher, and which
// those will kill.
static void catch_signals(void *context) {
    bool is_rank = ((const listener *)context)->is_rank;
    struct sigaction action = {.sa_handler = is_rank ? ask_to_stop : ask_or_insist, .sa_flags = SA_RESTART}, hang_up;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN) // as it is under nohup
        sigaction(SIGHUP, &action, NULL);
    // Ctrl-C also ends a `tee` that reads the progress, and that must not cost the checkpoint.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); // a file beyond ulimit -f is then like any other that cannot be written
}

static bool on_progress(void *context, const sb_progress *progress) {
    cli_progress_update(&((listener *)context)->progress, progress);
    return !asked_to_stop;
}

static void on_notice(void *context, const char *notice) {
    cli_progress_clear(&((listener *)context)->progress);
    cli_notice("", notice);
}

sb_status cli_load_config(cli_arguments *arguments, const char *name, sb_config *config) {
    cli_values changes = cli_all_values(arguments, "--set");
    // A folder hides no example: it may well hold that example's data or runs.
    const char *text = !sb_path_exists(name) || sb_is_folder(name) ? cli_example_text(name) : NULL;
    if (text)
        return sb_config_parse(text, sb_arena_format(&arguments->arena, "example %s", name), changes.items,
                               changes.count, config);
    sb_status status = sb_config_load(name, changes.items, changes.count, config);
    if (status == SB_OK || sb_path_exists(name))
        return status;
    return SB_FAIL(status, "%s. Nor is it an example; %s", sb_last_error(), cli_suggest_example(name).text);
}

static sb_status read_word(const cli_arguments *arguments, const char *option, const char *const *words, int *choice) {
    const char *word = cli_value(arguments, option, words[*choice]);
    *choice = sb_word_index(word, words);
    return *choice >= 0 ? SB_OK
                        : SB_FAIL(SB_INVALID, "%s: '%s' is not known; %s", option, word, sb_suggest(word, words).text);
}

static sb_status read_mode(const cli_arguments *arguments, sb_train_options *how) {
    const sb_run *pinned = how->pinned;
    int theirs = pinned ? sb_word_index(pinned->header.mode, sb_mode_names) : SB_MODE_EXACT, mode = theirs;
    if (theirs < 0)
        return SB_FAIL(SB_INVALID, "--kernels-from: %s has a mode that this samebits does not know", pinned->path);
    SB_TRY(read_word(arguments, "--mode", sb_mode_names, &mode));
    if (mode == SB_MODE_EXACT && theirs != SB_MODE_EXACT)
        return SB_FAIL(SB_INVALID, "--kernels-from: %s ran in %s mode, whose kernels --mode exact rules out",
                       pinned->path, pinned->header.mode);
    how->mode = mode;
    return SB_OK;
}

// The ranks of a host take its GPUs in turn.
static int usual_gpu(const sb_ranks *ranks) {
    sb_driver driver;
    return ranks && sb_probe_driver(&driver) == SB_OK ? ranks->seat.local_rank % driver.gpu_count : 0;
}

// -1 for the CPU.
static sb_status read_gpu(const cli_arguments *arguments, const sb_ranks *ranks, int64_t *gpu) {
    const char *device = cli_value(arguments, "--device", "cpu");
    *gpu = sb_equal(device, "cuda") ? usual_gpu(ranks) : -1;
    if (sb_equal(device, "cpu") || sb_equal(device, "cuda") ||
        (sb_starts_with(device, "cuda:") && sb_parse_integer(device + strlen("cuda:"), gpu) && *gpu >= 0 &&
         *gpu <= INT_MAX))
        return SB_OK;
    return SB_FAIL(SB_INVALID, "--device takes cpu, cuda or cuda:N, not '%s'", device);
}

static sb_status open_gpu(int gpu, sb_mode mode, sb_backend **backend) {
    sb_status status = sb_cuda_backend(gpu, mode, backend);
    if (status != SB_OK)
        return SB_FAIL(status, "--device cuda: %s", sb_last_error());
    status = mode == SB_MODE_EXACT ? sb_check_known_answers(*backend) : SB_OK;
    if (status != SB_SYSTEM)
        return status;
    return SB_FAIL(status,
                   "cuda:%d failed the known-answer test, so it cannot be trusted with an exact run: %s. Use "
                   "--device cpu, and report what 'samebits doctor' prints",
                   gpu, sb_last_error());
}

// The launcher may have bound a rank to cores of its own, to a socket, or to nothing.
static int64_t own_cores(const sb_ranks *ranks) {
    return ranks ? sb_max(sb_min(sb_usable_cores(), sb_host_cores() / ranks->seat.local_size), 1) : sb_usable_cores();
}

// OpenBLAS's threads are part of its choice.
static int64_t usual_threads(const sb_train_options *how) {
    const sb_run *pinned = how->pinned;
    int64_t threads;
    bool is_pinned =
        pinned && sb_parse_integer(sb_entries_value(&pinned->header.environment, "openblas.threads"), &threads);
    return is_pinned && threads >= 1 && threads <= SB_MAX_THREADS ? threads : own_cores(how->ranks);
}

sb_status cli_open_backend(const cli_arguments *arguments, const sb_train_options *how, sb_backend **backend) {
    int isa = (int)sb_isa_best();
    int64_t gpu, threads = usual_threads(how);
    SB_TRY(read_gpu(arguments, how->ranks, &gpu));
    SB_TRY(read_word(arguments, "--isa", sb_isa_names, &isa));
    SB_TRY(cli_read_count(arguments, "--threads", SB_MAX_THREADS, &threads));
    if (gpu >= 0)
        return open_gpu((int)gpu, how->mode, backend);
    return how->mode == SB_MODE_EXACT ? sb_cpu_backend(isa, (int)threads, backend)
                                      : sb_openblas_backend(isa, (int)threads, backend);
}

static sb_status read_memory_limit(const cli_arguments *arguments, int64_t *bytes) {
    const char *text = cli_value(arguments, "--memory-limit", NULL);
    if (!text || sb_parse_size(text, bytes))
        return SB_OK;
    return SB_FAIL(SB_INVALID, "--memory-limit takes a size such as 500M, 5.5G or 6GiB, not '%s'", text);
}

static sb_status read_dumps(cli_arguments *arguments, cli_values given, sb_train_options *how) {
    sb_dump *dumps = sb_arena_allocate(&arguments->arena, given.count, sizeof *dumps);
    if (!dumps)
        return SB_NO_MEMORY;
    for (int i = 0; i < given.count; i++)
        SB_TRY(cli_parse_dump(arguments, given.items[i], &dumps[i].step, &dumps[i].place));
    how->dumps = dumps;
    how->dump_count = given.count;
    return SB_OK;
}

sb_status cli_join_ranks(const cli_arguments *arguments, sb_ranks *ranks) {
    int64_t seconds = USUAL_RANK_TIMEOUT;
    *ranks = (sb_ranks){.asked_to_stop = &asked_to_stop};
    SB_TRY(sb_find_seat(&ranks->seat));
    SB_TRY(cli_read_count(arguments, "--rank-timeout", LONGEST_RANK_TIMEOUT, &seconds));
    ranks->timeout = (double)seconds;
    return ranks->seat.size > 1 ? sb_ranks_join(ranks) : SB_OK;
}

static sb_status train(cli_arguments *arguments, const cli_recording *recording, sb_config *config, sb_run **pinned,
                       sb_backend **backend, sb_train_result *result) {
    if (cli_is_set(arguments, "--kernels-from")) {
        SB_TRY(sb_run_open(cli_value(arguments, "--kernels-from", NULL), pinned));
        (*pinned)->header.environment = (*pinned)->stretches[0].environment; // whose kernels come first
    }
    listener listening = {cli_progress_start(), recording->ranks};
    sb_train_options how = {.pinned = *pinned,
                            .run_path = recording->path,
                            .stem = recording->stem,
                            .replace = recording->replace,
                            .checkpoints = recording->path && !recording->is_rerun,
                            .resume = recording->resume,
                            .stop_at = recording->steps,
                            .nudge = recording->nudge,
                            .ranks = recording->ranks,
                            .onlooker = recording->onlooker,
                            .detail = recording->detail,
                            .on_progress = on_progress,
                            .on_notice = on_notice,
                            .on_start = catch_signals,
                            .context = &listening};
    SB_TRY(read_dumps(arguments, recording->dumps, &how));
    SB_TRY(read_memory_limit(arguments, &how.memory_limit));
    SB_TRY(read_mode(arguments, &how));
    SB_TRY(cli_open_backend(arguments, &how, backend));

    sb_status status = sb_train(config, *backend, &how, result);
    cli_progress_clear(&listening.progress);
    return status;
}

sb_status cli_run_engine(cli_arguments *arguments, const cli_recording *recording, sb_config *config,
                         sb_train_result *result) {
    sb_run *pinned = NULL;
    sb_backend *backend = NULL;
    *result = (sb_train_result){0};
    sb_status status = train(arguments, recording, config, &pinned, &backend, result);
    sb_backend_destroy(backend);
    sb_run_close(pinned);
    return status;
}
