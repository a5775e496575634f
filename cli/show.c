#include <stdlib.h>

#include "cli/command.h"
#include "compare/report.h"

static const cli_option options[] = {
    {"--json", NULL, "for programs", NULL},
    {0},
};

static int run(cli_arguments *arguments) {
    sb_run *recorded = NULL;
    sb_text result = {0};
    sb_status status = sb_run_open(arguments->operands.items[0], &recorded);
    if (status == SB_OK)
        status = cli_is_set(arguments, "--json") ? sb_run_json(recorded, &result) : sb_run_text(recorded, &result);
    if (status == SB_OK && recorded->twins > 0 && !cli_is_set(arguments, "--json"))
        status = sb_band_text(recorded, &result);
    sb_run_close(recorded);
    return cli_finish(status, &result, EXIT_SUCCESS);
}

const cli_command cli_show = {
    .name = "show",
    .summary = "Print what a run file holds",
    .operands = "RUN.db",
    .least_operands = 1,
    .most_operands = 1,
    .options = options,
    .example = "samebits show a.db --json",
    .run = run,
};
