#include "capture/import/import.h"

#include <limits.h>
#include <stdlib.h>

#include "cli/recording.h"
#include "compare/report.h"

static const cli_option options[] = {
    {"--output", "RUN.db", "the run file (default: run.db)", "-o"},
    {"--launch", "N", "which launch of a log that holds several, from 1 (default: the last that trained)"},
    {"--force", NULL, "overwrite the run file"},
    {0},
};

// What is reported is read back from the file, as `show` will read it.
static sb_status report(const char *path, sb_text *result) {
    sb_run *imported;
    SB_TRY(sb_run_open(path, &imported));
    const sb_entries *remarks = &imported->header.remarks;
    for (int64_t i = 0; i < remarks->count; i++)
        if (sb_equal(remarks->items[i].value, SB_REMARK_WARNING))
            cli_notice("samebits: warning: ", remarks->items[i].key);
    sb_status status = sb_import_text(imported, result);
    sb_run_close(imported);
    return status;
}

static sb_status import(cli_arguments *arguments, sb_text *result) {
    sb_import_request request = {.paths = arguments->operands.items,
                                 .path_count = arguments->operands.count,
                                 .output = cli_value(arguments, "--output", "run.db"),
                                 .replace = cli_is_set(arguments, "--force")};
    SB_TRY(cli_read_count(arguments, "--launch", INT_MAX, &request.launch));
    SB_TRY(sb_import(&request));
    return report(request.output, result);
}

static int run(cli_arguments *arguments) {
    sb_text result = {0};
    return cli_finish(import(arguments, &result), &result, EXIT_SUCCESS);
}

const cli_command cli_import = {
    .name = "import",
    .summary = "Make a run file from the logs, options and machine reports of one finished run",
    .operands = "PATH...",
    .least_operands = 1,
    .most_operands = INT_MAX,
    .options = options,
    .example = "samebits import runs/detect/train8 nvidia-smi.txt -o a.db",
    .run = run,
};
