// What is asked of one recorded run, whether the engine or a user's command makes it.
#pragma once

#include "capture/detail.h"
#include "capture/writer.h"
#include "cli/command.h"
#include "engine/ranks/ranks.h"

#define CLI_MOST_STEPS 1000000000000

extern const char *const cli_details[], *const cli_exact_values[]; // they end with NULL

// clang-format off
#define CLI_DETAIL_OPTIONS \
    {"--detail", "LEVEL", "auto (within a size budget), steps, ops, or ops:A:B for steps A to B-1", \
     .choices = cli_details}, \
    {"--dump", "STEP:OP", "save the tensors of a layer, op or weight at that step; may be repeated"}
#define CLI_EXACT_OPTION \
    {"--exact", "[=warn]", "compute with the exact kernels; stop at an op that has none, or with =warn list it", \
     .choices = cli_exact_values}
// clang-format on

typedef struct {
    const char *path;
    const char *stem; // the path without ".db", which names the files beside it
    bool replace, resume;
    int64_t steps; // to stop at; 0 for all
    sb_detail detail;
    cli_values dumps;
    const char *mode;      // of a command
    bool is_rerun;         // a command is of no use unrecorded, and asks after each step whether to go on
    sb_onlooker *onlooker; // may be NULL
    int64_t nudge;         // the way to nudge the starting weights in, or 0
    sb_ranks *ranks;       // that the engine trains on, or NULL
} cli_recording;

// From --output, --force and --steps, and then as below.
sb_status cli_read_recording(cli_arguments *arguments, cli_recording *recording) SB_MUST_USE;
// From CLI_DETAIL_OPTIONS.
sb_status cli_read_detail(cli_arguments *arguments, const char *usual, cli_recording *recording) SB_MUST_USE;
// From CLI_EXACT_OPTION. Leaves *mode as it is if that was not given.
sb_status cli_read_exact(const cli_arguments *arguments, const char **mode) SB_MUST_USE;

// Leaves *count as it is if the option was not given.
sb_status cli_read_count(const cli_arguments *arguments, const char *option, int64_t most, int64_t *count) SB_MUST_USE;
// That a run file can be put there later, and that none is lost without --force.
sb_status cli_check_output(const cli_arguments *arguments, const char *path) SB_MUST_USE;
// The path's folder must exist.
sb_status cli_read_stem(cli_arguments *arguments, const char *path, const char **stem) SB_MUST_USE;
sb_status cli_parse_dump(cli_arguments *arguments, const char *text, int64_t *step, const char **place) SB_MUST_USE;
