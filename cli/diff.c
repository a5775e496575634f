#include "capture/detail.h"
#include "cli/reporting.h"

static const cli_option options[] = {
    {"--steps", "A:B", "compare only steps A to B-1; either may be left out"},
    CLI_REPORT_OPTIONS,
    {0},
};

static sb_status compare(cli_arguments *arguments, sb_run *runs[2], sb_verdict *verdict, sb_text *result) {
    SB_TRY(cli_prepare_reports(arguments));
    int64_t first, end;
    if (sb_step_range_parse(cli_value(arguments, "--steps", ":"), &first, &end) != SB_OK)
        return SB_FAIL(SB_INVALID, "--steps: %s", sb_last_error());
    SB_TRY(sb_run_open_all(arguments->operands.items, 2, runs));
    SB_TRY(sb_compare(runs[0], runs[1], first, end, verdict));
    SB_TRY(cli_weigh(arguments, verdict));
    return cli_report(arguments, verdict, verdict->outcome == SB_IDENTICAL, result);
}

static int run(cli_arguments *arguments) {
    sb_run *runs[2] = {0};
    sb_verdict verdict = {.outcome = SB_INCOMPLETE};
    sb_text result = {0};
    sb_status status = compare(arguments, runs, &verdict, &result);
    int exit_status = cli_finish(status, &result, cli_exit_status(verdict.outcome));
    sb_verdict_release(&verdict);
    sb_run_close(runs[0]);
    sb_run_close(runs[1]);
    return exit_status;
}

const cli_command cli_diff = {
    .name = "diff",
    .summary = "Say where and why two runs part. Exits 0 if identical, 1 if diverged, 2 if incomplete or on trouble",
    .operands = "A.db B.db",
    .least_operands = 2,
    .most_operands = 2,
    .options = options,
    .example = "samebits diff laptop.db server.db",
    .run = run,
    .on_trouble = cli_report_trouble,
};
