#include "base/files.h"
#include "cli/recorder.h"

static const cli_option options[] = {
    {"--output", "RUN.db", "the run file (run.db)", "-o"},
    {"--steps", "N", "end the program after N steps"},
    CLI_EXACT_OPTION,
    CLI_DETAIL_OPTIONS,
    {"--force", NULL, "overwrite the run file"},
    {0},
};

static sb_status record(cli_arguments *arguments, cli_recorded *result) {
    sb_arena *arena = &arguments->arena;
    cli_recording recording;
    SB_TRY(cli_read_recording(arguments, &recording));
    recording.mode = SB_MODE_NAME_NATIVE;
    SB_TRY(cli_read_exact(arguments, &recording.mode));
    for (int i = 0; i < arguments->command.count; i++)
        if (sb_is_same_file(recording.path, arguments->command.items[i]))
            return SB_FAIL(SB_INVALID, "%s is part of the command; give the run file another name", recording.path);
    SB_TRY(cli_run_recorder(arena, &recording, arguments->command.items, result));
    if (result->steps >= 0)
        cli_notice("samebits: ", sb_arena_format(arena, "recorded %lld step%s in %s", (long long)result->steps,
                                                 result->steps == 1 ? "" : "s", recording.path));
    return SB_OK;
}

static int run(cli_arguments *arguments) {
    int refusal = cli_check_program(&arguments->arena, arguments->command.items[0]);
    if (refusal) {
        cli_trouble();
        return refusal;
    }
    cli_recorded result;
    return record(arguments, &result) == SB_OK ? cli_child_pass_on(&result.child) : cli_trouble();
}

const cli_command cli_record = {
    .name = "record",
    .summary = "Run a PyTorch program, unmodified, and record it. Exits as the program does",
    .operands = "-- COMMAND...",
    .takes_command = true,
    .options = options,
    .example = "samebits record -o a.db -- python train.py",
    .run = run,
};
