#include <stdlib.h>

#include "base/files.h"
#include "cli/training.h"

static const cli_option options[] = {
    {"--output", "RUN.db", "the run file (run.db); the weights and the checkpoints go beside it", "-o"},
    CLI_TRAINING_OPTIONS,
    {"--steps", "N", "stop after N steps; the schedule stays that of train.steps"},
    CLI_DETAIL_OPTIONS,
    {"--resume", NULL, "go on from the last checkpoint of the run file, or start it if there is none"},
    {"--rank-timeout", "SECONDS", "under mpirun, how long a rank may keep the others waiting (300)"},
    {"--no-record", NULL, "write no run file, and no checkpoints"},
    {"--force", NULL, "overwrite the run file, its checkpoints and the weights"},
    {0},
};

static sb_status read_options(cli_arguments *arguments, cli_recording *recording) {
    SB_TRY(cli_read_recording(arguments, recording));
    const char *path = recording->path;
    if (sb_is_same_file(path, arguments->operands.items[0]))
        return SB_FAIL(SB_INVALID, "%s is the config; give the run file another name", path);
    if (sb_is_same_file(path, cli_value(arguments, "--kernels-from", "")))
        return SB_FAIL(SB_INVALID, "%s is the run that --kernels-from reads; give the new one another name with -o",
                       path);
    recording->resume = cli_is_set(arguments, "--resume");
    if (recording->resume && recording->replace)
        return SB_FAIL(SB_INVALID, "--resume goes on with a run, and --force replaces it; give one of them");
    if (recording->resume && cli_is_set(arguments, "--no-record"))
        return SB_FAIL(SB_INVALID, "--resume needs the run file that --no-record leaves out");
    if (cli_is_set(arguments, "--no-record")) {
        recording->path = NULL;
        recording->replace &= !sb_path_exists(path); // a run file that stays keeps its weights
    }
    return SB_OK;
}

// Its host need not have the run file's folder, unless dumps of its shards are to go there.
static sb_status read_options_of_other_rank(cli_arguments *arguments, cli_recording *recording) {
    *recording = (cli_recording){.replace = cli_is_set(arguments, "--force")};
    if (cli_is_set(arguments, "--dump"))
        SB_TRY(cli_read_stem(arguments, cli_value(arguments, "--output", "run.db"), &recording->stem));
    SB_TRY(cli_read_count(arguments, "--steps", CLI_MOST_STEPS, &recording->steps));
    return cli_read_detail(arguments, "auto", recording);
}

static void describe_result(const cli_recording *recording, const sb_train_result *result, sb_text *out) {
    sb_text_format(out, "steps       %lld%s\n", (long long)result->steps,
                   result->stopped_early ? " (stopped early)" : "");
    if (result->best_steps > 0)
        sb_text_format(out, "best        after %lld steps; the metrics and the weights are theirs\n",
                       (long long)result->best_steps);
    sb_text_format(out, "loss        %.6g\n", result->loss);
    for (sb_measure measure = 0; measure < SB_MEASURE_COUNT; measure++)
        if (measure != SB_LOSS && sb_measure_titles[measure] && result->evaluation.has[measure])
            sb_text_format(out, "%-11s %.4f\n", sb_measure_titles[measure], result->evaluation.value[measure]);
    sb_text_format(out, "run digest  %s\n", sb_digest_hex(&result->digest).text);
    if (recording->path)
        sb_text_format(out, "run file    %s\n", recording->path);
    if (*result->weights_path)
        sb_text_format(out, "weights     %s\n", result->weights_path);
    if (*result->detections_path)
        sb_text_format(out, "detections  %s\n", result->detections_path);
}

static sb_status train(cli_arguments *arguments, sb_ranks *ranks, sb_config *config, sb_text *out) {
    cli_recording recording;
    sb_train_result result;
    SB_TRY(cli_join_ranks(arguments, ranks));
    SB_TRY(sb_leads(ranks) ? read_options(arguments, &recording) : read_options_of_other_rank(arguments, &recording));
    recording.ranks = ranks->seat.size > 1 ? ranks : NULL;
    SB_TRY(cli_load_config(arguments, arguments->operands.items[0], config));
    sb_status status = cli_run_engine(arguments, &recording, config, &result);
    if (status != SB_OK && result.state == SB_RUN_FAILED && *ranks->failure && recording.path)
        return SB_FAIL(status, "%s. --resume goes on, on any ranks", sb_last_error());
    SB_TRY(status);
    if (!sb_leads(ranks))
        return SB_OK;
    if (result.state == SB_RUN_INTERRUPTED)
        return SB_FAIL(SB_INVALID, "interrupted after %lld steps%s; the weights so far are in %s",
                       (long long)result.steps, recording.path ? ", and --resume goes on" : "", result.weights_path);
    describe_result(&recording, &result, out);
    return sb_text_status(out);
}

static int run(cli_arguments *arguments) {
    sb_config config = {0};
    sb_text out = {0};
    sb_ranks ranks;
    sb_status status = train(arguments, &ranks, &config, &out);
    bool speaks = status == SB_OK || sb_ranks_hand_over_failure(&ranks);
    int exit_status = speaks ? cli_finish(status, &out, EXIT_SUCCESS) : EXIT_TROUBLE;
    sb_ranks_leave(&ranks);
    sb_config_release(&config);
    return exit_status;
}

const cli_command cli_train = {
    .name = "train",
    .summary = "Train the model of a YAML config or a built-in example, and record the run",
    .operands = "CONFIG",
    .least_operands = 1,
    .most_operands = 1,
    .options = options,
    .example = "samebits train shapes -o a.db --set train.optimizer.lr=0.02",
    .run = run,
};
