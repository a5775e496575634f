#include "cli/reporting.h"

#include <stdlib.h>

#include "compare/report.h"

int cli_exit_status(sb_outcome outcome) {
    return outcome == SB_IDENTICAL ? EXIT_SUCCESS : outcome == SB_DIVERGED ? EXIT_DIVERGED : EXIT_TROUBLE;
}

sb_status cli_report(cli_arguments *arguments, const sb_verdict *verdict, bool passed, sb_text *out) {
    (void)passed;
    return cli_is_set(arguments, "--json") ? sb_verdict_json(verdict, out) : sb_verdict_text(verdict, out);
}
