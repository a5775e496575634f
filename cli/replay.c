#include <stdlib.h>

#include "base/files.h"
#include "base/numbers.h"
#include "cli/progress.h"
#include "cli/replay_report.h"
#include "cli/training.h"
#include "engine/kernels/gpu/driver.h"

static const cli_option options[] = {
    {"--step", "N", "the step to recompute, counted from 0"},
    {"--op", "NAME", "a layer, loss, or a weight; without it, a table of every op"},
    {"--output", "DIR", "the folder for the tensors (with --op, the current one)", "-o"},
    {"--set", "KEY=VALUE", "change a key of the run's config, such as data.path; may be repeated"},
    {"--device", "DEVICE", "cpu, cuda or cuda:N, to train on (cpu, unless the run's kernels were a GPU's)",
     .choices = cli_devices},
    {"--threads", "N", "compute threads on the CPU (OpenBLAS's in the run, or every core)"},
    {"--json", NULL, "for programs"},
    {"--force", NULL, "overwrite files of the same names, instead of numbering the new ones"},
    {0},
};

// What the command holds.
typedef struct {
    sb_run *run;
    sb_run pinned; // as it was at the step
    sb_config config;
    sb_backend *backend;
    sb_replay replay;
    cli_progress progress;
} holdings;

static bool on_progress(void *context, const sb_progress *progress) {
    cli_progress_update(context, progress);
    return true;
}

static void on_notice(void *context, const char *notice) {
    cli_progress_clear(context);
    cli_notice("", notice);
}

static sb_status read_step(const cli_arguments *arguments, int64_t *step) {
    const char *text = cli_value(arguments, "--step", NULL);
    if (!text)
        return SB_FAIL(SB_INVALID, "replay needs --step N, as in: %s", cli_replay.example);
    if (!sb_parse_integer(text, step) || *step < 0)
        return SB_FAIL(SB_INVALID, "--step takes a whole number from 0, not '%s'", text);
    return SB_OK;
}

static sb_status read_mode(const sb_run *run, sb_mode *mode) {
    if (sb_is_pytorch(&run->header))
        return SB_FAIL(SB_INVALID,
                       "%s is a PyTorch run, and replay can repeat only the engine's; save an op's tensors with "
                       "'samebits record --dump STEP:OP -- COMMAND'",
                       run->path);
    if (!sb_equal(run->header.source, "engine"))
        return SB_FAIL(SB_INVALID, "%s was not made by 'samebits train', and holds no tensors or config to replay",
                       run->path);
    int index = sb_word_index(run->header.mode, sb_mode_names);
    if (index < 0)
        return SB_FAIL(SB_INVALID, "%s has a mode that this samebits does not know", run->path);
    *mode = index;
    return SB_OK;
}

// Exact kernels are the same everywhere, but a vendor's belong to their device. On a machine without one, the CPU finds
// the first op that needed it.
static sb_status open_backend(const cli_arguments *arguments, const sb_train_options *how, sb_backend **backend) {
    int gpu = sb_gpu_in(&how->pinned->header.environment);
    sb_driver driver;
    if (how->mode == SB_MODE_EXACT || gpu < 0 || cli_is_set(arguments, "--device") || sb_probe_driver(&driver) != SB_OK)
        return cli_open_backend(arguments, how, backend);
    sb_status status = sb_cuda_backend(gpu < driver.gpu_count ? gpu : 0, how->mode, backend);
    return status == SB_OK ? SB_OK
                           : SB_FAIL(status, "%s needs a GPU for its kernels: %s", how->pinned->path, sb_last_error());
}

// "DIR/RUN", as the names of the files begin.
static const char *stem_in(sb_arena *arena, const char *folder, const char *run_path) {
    const char *slash = strrchr(run_path, '/'), *name = slash ? slash + 1 : run_path;
    int length = (int)(strlen(name) - (sb_ends_with(name, ".db") ? strlen(".db") : 0));
    const char *separator = sb_ends_with(folder, "/") ? "" : "/";
    return sb_equal(folder, ".") ? sb_arena_format(arena, "%.*s", length, name)
                                 : sb_arena_format(arena, "%s%s%.*s", folder, separator, length, name);
}

static sb_status replay(cli_arguments *arguments, holdings *held, sb_text *out) {
    sb_arena *arena = &arguments->arena;
    const char *path = arguments->operands.items[0], *place = cli_value(arguments, "--op", NULL);
    const char *folder = cli_value(arguments, "--output", place ? "." : NULL);
    int64_t threads = sb_usable_cores();
    sb_replay_options how = {.place = place, .stem = folder ? stem_in(arena, folder, path) : NULL};
    SB_TRY(read_step(arguments, &how.step));
    SB_TRY(cli_read_count(arguments, "--threads", SB_MAX_THREADS, &threads));
    how.threads = (int)threads;
    if (folder)
        SB_TRY(sb_check_folder(arena, folder));

    SB_TRY(sb_run_open(path, &held->run));
    held->pinned = sb_run_during(held->run, sb_run_stretch_at(held->run, how.step));
    how.training = (sb_train_options){
        .pinned = &held->pinned, .on_progress = on_progress, .on_notice = on_notice, .context = &held->progress};
    SB_TRY(read_mode(held->run, &how.training.mode));
    cli_values overrides = cli_all_values(arguments, "--set");
    SB_TRY(sb_config_from_run(held->run, overrides.items, overrides.count, &held->config));
    SB_TRY(open_backend(arguments, &how.training, &held->backend));
    SB_TRY(sb_replay_step(held->run, &held->config, held->backend, &how, &held->replay));

    sb_replay *done = &held->replay;
    if (folder)
        SB_TRY(sb_make_folders(arena, folder));
    for (int64_t i = 0; folder && i < done->trial_count; i++)
        SB_TRY(sb_save_trial(&done->arena, &done->trials[i], &done->contenders, cli_is_set(arguments, "--force")));
    if (cli_is_set(arguments, "--json"))
        return cli_replay_json(done, out);
    return place ? cli_replay_text(done, out) : cli_replay_table(done, folder, out);
}

static int run(cli_arguments *arguments) {
    holdings held = {.progress = cli_progress_start()};
    sb_text out = {0};
    sb_status status = replay(arguments, &held, &out);
    cli_progress_clear(&held.progress);
    int exit_status = cli_finish(status, &out, EXIT_SUCCESS);
    sb_replay_release(&held.replay);
    sb_backend_destroy(held.backend);
    sb_config_release(&held.config);
    sb_run_close(held.run);
    return exit_status;
}

const cli_command cli_replay = {
    .name = "replay",
    .summary = "Recompute a step of a run, save an op's tensors, and measure each kernel against float64",
    .operands = "RUN.db --step N",
    .least_operands = 1,
    .most_operands = 1,
    .options = options,
    .example = "samebits replay a.db --step 3 --op conv1 -o tensors",
    .run = run,
};
