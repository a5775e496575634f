// The options and the output that `diff` and `check` share.
#pragma once

#include "cli/command.h"
#include "compare/verdict.h"

// clang-format off
#define CLI_REPORT_OPTIONS \
    {"--json", NULL, "for programs"}
// clang-format on

int cli_exit_status(sb_outcome outcome);
// Appends what goes to stdout, and writes the files that were asked for. `passed`: the command is to exit 0.
sb_status cli_report(cli_arguments *arguments, const sb_verdict *verdict, bool passed, sb_text *out) SB_MUST_USE;
