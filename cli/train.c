#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/numbers.h"
#include "cli/command.h"
#include "cli/progress.h"

enum { OUTPUT, SET, MODE, DEVICE, THREADS, ISA, STEPS, DETAIL, DUMP, NO_RECORD, FORCE, OPTION_COUNT };

static const cli_option options[] = {
    [OUTPUT] = {"--output", "RUN.db", "the run file (run.db); the weights go beside it, as safetensors", "-o"},
    [SET] = {"--set", "KEY=VALUE", "change a config key; may be repeated", NULL},
    [MODE] = {"--mode", "MODE", "exact (the default), or vendor or fast for OpenBLAS", NULL},
    [DEVICE] = {"--device", "DEVICE", "cpu", NULL},
    [THREADS] = {"--threads", "N", "compute threads (every core)", NULL},
    [ISA] = {"--isa", "ISA", "scalar, avx2, avx512 or neon (the best that the CPU has)", NULL},
    [STEPS] = {"--steps", "N", "stop after N steps; the schedule stays that of train.steps", NULL},
    [DETAIL] = {"--detail", "LEVEL", "auto (within a size budget), steps, ops, or ops:A:B for steps A to B-1", NULL},
    [DUMP] = {"--dump", "STEP:OP", "save the tensors of a layer or weight at that step; may be repeated", NULL},
    [NO_RECORD] = {"--no-record", NULL, "write no run file", NULL},
    [FORCE] = {"--force", NULL, "overwrite the run file and the weights", NULL},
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

static sb_status read_count(const cli_arguments *arguments, int option, int64_t most, int64_t *count) {
    const char *text = cli_value(arguments, option, NULL);
    if (!text || (sb_parse_integer(text, count) && *count >= 1 && *count <= most))
        return SB_OK;
    return SB_FAIL(SB_INVALID, "%s takes a whole number from 1 to %lld, not '%s'", options[option].name,
                   (long long)most, text);
}

static sb_status read_word(const cli_arguments *arguments, int option, const char *const *words, int *choice) {
    const char *word = cli_value(arguments, option, words[*choice]);
    *choice = sb_word_index(word, words);
    return *choice >= 0 ? SB_OK
                        : SB_FAIL(SB_INVALID, "%s: '%s' is not known; %s", options[option].name, word,
                                  sb_suggest(word, words).text);
}

static sb_status open_backend(const cli_arguments *arguments, const char **mode_name, sb_backend **backend) {
    static const char *const modes[] = {"exact", "vendor", "fast", NULL}, *const devices[] = {"cpu", NULL};
    int mode = 0, device = 0, isa = (int)sb_isa_best();
    int64_t threads = sb_usable_cores();
    if (sb_starts_with(cli_value(arguments, DEVICE, ""), "cuda"))
        return SB_FAIL(SB_UNSUPPORTED, "--device: this samebits has no CUDA backend; use --device cpu");
    SB_TRY(read_word(arguments, DEVICE, devices, &device));
    SB_TRY(read_word(arguments, MODE, modes, &mode));
    SB_TRY(read_word(arguments, ISA, sb_isa_names, &isa));
    SB_TRY(read_count(arguments, THREADS, SB_MAX_THREADS, &threads));
    *mode_name = modes[mode];
    return mode == 0 ? sb_cpu_backend(isa, (int)threads, backend) : sb_openblas_backend(isa, (int)threads, backend);
}

static sb_status read_dumps(cli_arguments *arguments, sb_train_options *how) {
    const cli_values *given = &arguments->options[DUMP];
    sb_dump *dumps = sb_arena_allocate(&arguments->arena, given->count, sizeof *dumps);
    if (!dumps)
        return SB_NO_MEMORY;
    for (int i = 0; i < given->count; i++) {
        const char *text = given->items[i], *colon = strchr(text, ':');
        if (!colon ||
            !sb_parse_integer(sb_arena_format(&arguments->arena, "%.*s", (int)(colon - text), text), &dumps[i].step) ||
            dumps[i].step < 0)
            return SB_FAIL(SB_INVALID, "--dump takes STEP:OP, as in 0:conv1, not '%s'", text);
        dumps[i].place = colon + 1;
    }
    how->dumps = dumps;
    how->dump_count = given->count;
    return SB_OK;
}

static sb_status read_options(cli_arguments *arguments, sb_train_options *how) {
    const char *path = cli_value(arguments, OUTPUT, "run.db"), *folder = sb_parent_path(&arguments->arena, path);
    int stem_length = (int)(strlen(path) - (sb_ends_with(path, ".db") ? strlen(".db") : 0));
    how->run_path = cli_is_set(arguments, NO_RECORD) ? NULL : path;
    how->stem = sb_arena_format(&arguments->arena, "%.*s", stem_length, path);
    // A run file that stays keeps its weights.
    how->replace = cli_is_set(arguments, FORCE) && (how->run_path || !sb_path_exists(path));
    if (sb_is_same_file(path, arguments->operands.items[0]))
        return SB_FAIL(SB_INVALID, "%s is the config; give the run file another name", path);
    if (!sb_is_folder(folder))
        return SB_FAIL(SB_INVALID, "cannot create %s: there is no folder %s", path, folder);
    SB_TRY(read_count(arguments, STEPS, 1000000000000, &how->stop_at));
    if (sb_detail_parse(cli_value(arguments, DETAIL, "auto"), &how->detail) != SB_OK)
        return SB_FAIL(SB_INVALID, "--detail: %s", sb_last_error());
    SB_TRY(read_dumps(arguments, how));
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

static sb_status train(cli_arguments *arguments, sb_config *config, sb_backend **backend, sb_text *out) {
    cli_progress progress = cli_progress_start();
    sb_train_options how = {.on_progress = on_progress, .context = &progress};
    SB_TRY(read_options(arguments, &how));
    SB_TRY(sb_config_load(arguments->operands.items[0], arguments->options[SET].items, arguments->options[SET].count,
                          config));
    SB_TRY(open_backend(arguments, &how.mode, backend));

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
    sb_backend *backend = NULL;
    sb_text out = {0};
    int exit_status = cli_finish(train(arguments, &config, &backend, &out), &out, EXIT_SUCCESS);
    sb_backend_destroy(backend);
    sb_config_release(&config);
    return exit_status;
}

const cli_command cli_train = {
    .name = "train",
    .summary = "Train the model of a YAML config, and record the run",
    .operands = "CONFIG",
    .operand_count = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .example = "samebits train examples/fashion-cnn.yaml -o a.db --set train.optimizer.lr=0.02",
    .run = run,
};
