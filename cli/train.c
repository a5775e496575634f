#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/numbers.h"
#include "cli/progress.h"
#include "cli/recording.h"
#include "engine/kernels/known_answers.h"

static const cli_option options[] = {
    {"--output", "RUN.db", "the run file (run.db); the weights go beside it, as safetensors", "-o"},
    {"--set", "KEY=VALUE", "change a config key; may be repeated"},
    {"--mode", "MODE", "exact (the default); vendor or fast for OpenBLAS, or cuBLAS and cuDNN"},
    {"--kernels-from", "RUN.db", "choose the kernels that this run chose, and take its mode"},
    {"--device", "DEVICE", "cpu (the default), cuda, or cuda:N"},
    {"--threads", "N", "compute threads on the CPU (every core)"},
    {"--isa", "ISA", "scalar, avx2, avx512 or neon (the best that the CPU has)"},
    {"--steps", "N", "stop after N steps; the schedule stays that of train.steps"},
    {"--detail", "LEVEL", "auto (within a size budget), steps, ops, or ops:A:B for steps A to B-1"},
    {"--dump", "STEP:OP", "save the tensors of a layer or weight at that step; may be repeated"},
    {"--no-record", NULL, "write no run file"},
    {"--force", NULL, "overwrite the run file and the weights"},
    {0},
};

static volatile sig_atomic_t asked_to_stop;

static void ask_to_stop(int signal) {
    (void)signal;
    asked_to_stop = 1;
}

// The first signal ends the run in good order after this step. The handler is then gone, so a second one kills.
static void catch_signals(void) {
    struct sigaction action = {.sa_handler = ask_to_stop, .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static bool on_progress(void *context, const sb_progress *progress) {
    cli_progress_update(context, progress);
    return !asked_to_stop;
}

static void on_notice(void *context, const char *notice) {
    (void)context;
    cli_notice("", notice);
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

// -1 for the CPU.
static sb_status read_gpu(const cli_arguments *arguments, int64_t *gpu) {
    const char *device = cli_value(arguments, "--device", "cpu");
    *gpu = sb_equal(device, "cuda") ? 0 : -1;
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

// OpenBLAS's threads are part of its choice.
static int64_t usual_threads(const sb_run *pinned) {
    int64_t threads;
    bool is_pinned =
        pinned && sb_parse_integer(sb_entries_value(&pinned->header.environment, "openblas.threads"), &threads);
    return is_pinned && threads >= 1 && threads <= SB_MAX_THREADS ? threads : sb_usable_cores();
}

static sb_status open_backend(const cli_arguments *arguments, const sb_train_options *how, sb_backend **backend) {
    int isa = (int)sb_isa_best();
    int64_t gpu, threads = usual_threads(how->pinned);
    SB_TRY(read_gpu(arguments, &gpu));
    SB_TRY(read_word(arguments, "--isa", sb_isa_names, &isa));
    SB_TRY(cli_read_count(arguments, "--threads", SB_MAX_THREADS, &threads));
    if (gpu >= 0)
        return open_gpu((int)gpu, how->mode, backend);
    return how->mode == SB_MODE_EXACT ? sb_cpu_backend(isa, (int)threads, backend)
                                      : sb_openblas_backend(isa, (int)threads, backend);
}

static sb_status read_dumps(cli_arguments *arguments, sb_train_options *how) {
    const cli_values given = cli_all_values(arguments, "--dump");
    sb_dump *dumps = sb_arena_allocate(&arguments->arena, given.count, sizeof *dumps);
    if (!dumps)
        return SB_NO_MEMORY;
    for (int i = 0; i < given.count; i++)
        SB_TRY(cli_parse_dump(arguments, given.items[i], &dumps[i].step, &dumps[i].place));
    how->dumps = dumps;
    how->dump_count = given.count;
    return SB_OK;
}

static sb_status read_options(cli_arguments *arguments, sb_train_options *how) {
    const char *path = cli_value(arguments, "--output", "run.db");
    how->run_path = cli_is_set(arguments, "--no-record") ? NULL : path;
    SB_TRY(cli_read_stem(arguments, path, &how->stem));
    // A run file that stays keeps its weights.
    how->replace = cli_is_set(arguments, "--force") && (how->run_path || !sb_path_exists(path));
    if (sb_is_same_file(path, arguments->operands.items[0]))
        return SB_FAIL(SB_INVALID, "%s is the config; give the run file another name", path);
    if (how->pinned && sb_is_same_file(path, how->pinned->path))
        return SB_FAIL(SB_INVALID, "%s is the run that --kernels-from reads; give the new one another name with -o",
                       path);
    SB_TRY(cli_read_count(arguments, "--steps", CLI_MOST_STEPS, &how->stop_at));
    SB_TRY(cli_read_detail(arguments, "--detail", &how->detail));
    SB_TRY(read_dumps(arguments, how));
    SB_TRY(read_mode(arguments, how));
    return sb_arena_status(&arguments->arena);
}

static void describe_result(const sb_train_options *how, const sb_train_result *result, sb_text *out) {
    sb_text_format(out, "steps       %lld\n", (long long)result->steps);
    sb_text_format(out, "loss        %.6g\n", result->loss);
    sb_text_format(out, "accuracy    %.4f\n", result->evaluation.accuracy);
    sb_text_format(out, "run digest  %s\n", sb_digest_hex(&result->digest).text);
    if (how->run_path)
        sb_text_format(out, "run file    %s\n", how->run_path);
    sb_text_format(out, "weights     %s\n", result->weights_path);
}

static sb_status train(cli_arguments *arguments, sb_config *config, sb_run **pinned, sb_backend **backend,
                       sb_text *out) {
    if (cli_is_set(arguments, "--kernels-from"))
        SB_TRY(sb_run_open(cli_value(arguments, "--kernels-from", NULL), pinned));
    cli_progress progress = cli_progress_start();
    sb_train_options how = {
        .pinned = *pinned, .on_progress = on_progress, .on_notice = on_notice, .context = &progress};
    SB_TRY(read_options(arguments, &how));
    SB_TRY(sb_config_load(arguments->operands.items[0], cli_all_values(arguments, "--set").items,
                          cli_all_values(arguments, "--set").count, config));
    SB_TRY(open_backend(arguments, &how, backend));

    catch_signals();
    sb_train_result result;
    sb_status status = sb_train(config, *backend, &how, &result);
    cli_progress_clear(&progress);
    SB_TRY(status);
    if (result.state == SB_RUN_INTERRUPTED)
        return SB_FAIL(SB_INVALID, "interrupted after %lld steps; the weights so far are in %s",
                       (long long)result.steps, result.weights_path);
    describe_result(&how, &result, out);
    return sb_text_status(out);
}

static int run(cli_arguments *arguments) {
    sb_config config = {0};
    sb_run *pinned = NULL;
    sb_backend *backend = NULL;
    sb_text out = {0};
    int exit_status = cli_finish(train(arguments, &config, &pinned, &backend, &out), &out, EXIT_SUCCESS);
    sb_backend_destroy(backend);
    sb_run_close(pinned);
    sb_config_release(&config);
    return exit_status;
}

const cli_command cli_train = {
    .name = "train",
    .summary = "Train the model of a YAML config, and record the run",
    .operands = "CONFIG",
    .least_operands = 1,
    .most_operands = 1,
    .options = options,
    .example = "samebits train examples/fashion-cnn.yaml -o a.db --set train.optimizer.lr=0.02",
    .run = run,
};
