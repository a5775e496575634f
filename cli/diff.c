#include <limits.h>

#include "capture/detail.h"
#include "cli/reporting.h"

static const cli_option options[] = {
    {"--steps", "A:B", "compare only steps A to B-1; either may be left out"},
    CLI_REPORT_OPTIONS,
    {0},
};

typedef struct {
    sb_run **runs;
    int count;
    sb_verdict verdict;   // on two runs
    sb_grouping grouping; // of more
} comparison;

static sb_status compare_two(cli_arguments *arguments, comparison *self, int64_t first, int64_t end, sb_text *result) {
    SB_TRY(sb_compare(self->runs[0], self->runs[1], first, end, &self->verdict));
    SB_TRY(cli_weigh(arguments, &self->verdict));
    return cli_report(arguments, &self->verdict, self->verdict.outcome == SB_IDENTICAL, result);
}

static sb_status compare_many(cli_arguments *arguments, comparison *self, int64_t first, int64_t end, sb_text *result) {
    SB_TRY(sb_group_runs(self->runs, self->count, first, end, &self->grouping));
    SB_TRY(cli_weigh_splits(arguments, &self->grouping));
    return cli_report_grouping(arguments, &self->grouping, result);
}

static sb_status compare(cli_arguments *arguments, comparison *self, sb_text *result) {
    SB_TRY(cli_prepare_reports(arguments));
    int64_t first, end;
    if (sb_step_range_parse(cli_value(arguments, "--steps", ":"), &first, &end) != SB_OK)
        return SB_FAIL(SB_INVALID, "--steps: %s", sb_last_error());
    if (!(self->runs = sb_arena_allocate(&arguments->arena, self->count, sizeof(sb_run *))))
        return SB_NO_MEMORY;
    SB_TRY(sb_run_open_all(arguments->operands.items, self->count, self->runs));
    return (self->count == 2 ? compare_two : compare_many)(arguments, self, first, end, result);
}

static int run(cli_arguments *arguments) {
    comparison self = {.count = arguments->operands.count};
    sb_text result = {0};
    sb_status status = compare(arguments, &self, &result);
    sb_outcome outcome = self.count == 2 ? self.verdict.outcome : self.grouping.outcome;
    int exit_status = cli_finish(status, &result, cli_exit_status(outcome));
    sb_verdict_release(&self.verdict);
    sb_grouping_release(&self.grouping);
    for (int i = 0; self.runs && i < self.count; i++)
        sb_run_close(self.runs[i]);
    return exit_status;
}

const cli_command cli_diff = {
    .name = "diff",
    .summary = "Say where and why runs part. Exits 0 if identical, 1 if diverged, 2 if incomplete or on trouble",
    .operands = "A.db B.db [MORE.db]...",
    .least_operands = 2,
    .most_operands = INT_MAX,
    .options = options,
    .example = "samebits diff laptop.db server.db",
    .run = run,
    .on_trouble = cli_report_trouble,
};
