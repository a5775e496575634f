// The options and the output that `diff` and `check` share. Such a command calls cli_prepare_reports before its work
// and has cli_report_trouble as its `on_trouble`, so that its files agree with its exit status however it ends.
#pragma once

#include "cli/command.h"
#include "compare/many/grouping.h"

// clang-format off
#define CLI_REPORT_OPTIONS \
    {"--noise", "BAND.db", "say whether the gap is within what rounding does to this training"}, \
    {"--json", NULL, "for programs"}, \
    {"--html", "FILE", "also write a report with charts, as one page that needs no network"}, \
    {"--junit", "FILE", "also write the verdict as JUnit XML, for CI"}
// clang-format on

int cli_exit_status(sb_outcome outcome);
// Refuses paths that cannot or must not be written. Until there is a verdict, the files say that there is none.
sb_status cli_prepare_reports(cli_arguments *arguments) SB_MUST_USE;
// Holds the verdict against the band of --noise, if there is one.
sb_status cli_weigh(const cli_arguments *arguments, sb_verdict *verdict) SB_MUST_USE;
sb_status cli_weigh_splits(const cli_arguments *arguments, const sb_grouping *grouping) SB_MUST_USE;
// Appends what goes to stdout, and writes the files that were asked for. `passed`: the command is to exit 0.
sb_status cli_report(cli_arguments *arguments, const sb_verdict *verdict, bool passed, sb_text *out) SB_MUST_USE;
sb_status cli_report_grouping(cli_arguments *arguments, const sb_grouping *grouping, sb_text *out) SB_MUST_USE;
// Puts the last error into those files that can be written.
void cli_report_trouble(cli_arguments *arguments);
