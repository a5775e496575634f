// Reads the options that `train` and `record` share.
#pragma once

#include "capture/detail.h"
#include "cli/command.h"

#define CLI_MOST_STEPS 1000000000000

// Leaves *count as it is if the option was not given.
sb_status cli_read_count(const cli_arguments *arguments, const char *option, int64_t most, int64_t *count) SB_MUST_USE;
sb_status cli_read_detail(const cli_arguments *arguments, const char *option, sb_detail *detail) SB_MUST_USE;
// The run file's path without ".db", which names the files beside it. Its folder must exist.
sb_status cli_read_stem(cli_arguments *arguments, const char *path, const char **stem) SB_MUST_USE;
sb_status cli_parse_dump(cli_arguments *arguments, const char *text, int64_t *step, const char **place) SB_MUST_USE;
