#include <stdlib.h>

#include "capture/detail.h"
#include "cli/command.h"
#include "compare/report.h"

enum { STEPS, JSON, OPTION_COUNT };

static const cli_option options[] = {
    [STEPS] = {"--steps", "A:B", "compare only steps A to B-1; either may be left out", NULL},
    [JSON] = {"--json", NULL, "for programs", NULL},
};

static sb_status compare(const cli_arguments *arguments, sb_run *runs[2], sb_verdict *verdict, sb_text *result) {
    int64_t first, end;
    if (sb_step_range_parse(cli_value(arguments, STEPS, ":"), &first, &end) != SB_OK)
        return SB_FAIL(SB_INVALID, "--steps: %s", sb_last_error());
    for (int side = 0; side < 2; side++)
        SB_TRY(sb_run_open(arguments->operands.items[side], &runs[side]));
    SB_TRY(sb_compare(runs[0], runs[1], first, end, verdict));
    return cli_is_set(arguments, JSON) ? sb_verdict_json(verdict, result) : sb_verdict_text(verdict, result);
}

static int run(cli_arguments *arguments) {
    static const int exit_statuses[] = {
        [SB_IDENTICAL] = EXIT_SUCCESS, [SB_DIVERGED] = EXIT_DIVERGED, [SB_INCOMPLETE] = EXIT_TROUBLE};
    sb_run *runs[2] = {0};
    sb_verdict verdict = {.outcome = SB_INCOMPLETE};
    sb_text result = {0};
    sb_status status = compare(arguments, runs, &verdict, &result);
    int exit_status = cli_finish(status, &result, exit_statuses[verdict.outcome]);
    sb_verdict_release(&verdict);
    sb_run_close(runs[0]);
    sb_run_close(runs[1]);
    return exit_status;
}

const cli_command cli_diff = {
    .name = "diff",
    .summary = "Say where and why two runs part. Exits 0 if identical, 1 if diverged, 2 if incomplete or on trouble",
    .operands = "A.db B.db",
    .operand_count = 2,
    .options = options,
    .option_count = OPTION_COUNT,
    .example = "samebits diff laptop.db server.db",
    .run = run,
};
