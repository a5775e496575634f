#include "cli/reporting.h"

#include <stdlib.h>

#include "cli/report_files.h"
#include "compare/html/html.h"
#include "compare/junit.h"
#include "compare/noise.h"
#include "compare/report.h"

int cli_exit_status(sb_outcome outcome) {
    return outcome == SB_IDENTICAL ? EXIT_SUCCESS : outcome == SB_DIVERGED ? EXIT_DIVERGED : EXIT_TROUBLE;
}

sb_status cli_weigh(const cli_arguments *arguments, sb_verdict *verdict) {
    if (!cli_is_set(arguments, "--noise"))
        return SB_OK;
    sb_run *band;
    SB_TRY(sb_run_open(cli_value(arguments, "--noise", NULL), &band));
    sb_status status = sb_weigh_against_noise(verdict, band);
    sb_run_close(band);
    return status;
}

sb_status cli_weigh_splits(const cli_arguments *arguments, const sb_grouping *grouping) {
    if (!cli_is_set(arguments, "--noise"))
        return SB_OK;
    sb_run *band;
    SB_TRY(sb_run_open(cli_value(arguments, "--noise", NULL), &band));
    sb_status status = SB_OK;
    for (int i = 0; i < grouping->split_count; i++)
        for (int j = 1; j < grouping->splits[i]->branch_count && status == SB_OK; j++)
            status = sb_weigh_against_noise(grouping->splits[i]->branches[j].verdict, band);
    sb_run_close(band);
    return status;
}

// The test is named after the operands, which stay the same from one CI job to the next.
static sb_status write_junit(cli_arguments *arguments, sb_test_case test) {
    if (!cli_is_set(arguments, "--junit"))
        return SB_OK;
    test.name = arguments->operands.count > 0 ? arguments->operands.items[0] : "samebits";
    for (int i = 1; i < arguments->operands.count; i++)
        test.name = sb_arena_format(&arguments->arena, "%s vs %s", test.name, arguments->operands.items[i]);
    sb_text xml = {0};
    return cli_write_report(arguments, "--junit", sb_junit_xml(&test, &xml), &xml);
}

static sb_test_case test_of(const sb_finding *root, bool passed, const sb_text *text) {
    return (sb_test_case){.result = passed ? SB_TEST_PASSED
                                    : root ? SB_TEST_FAILURE
                                           : SB_TEST_ERROR,
                          .type = root ? sb_cause_names[root->cause] : sb_outcome_names[SB_INCOMPLETE],
                          .text = sb_text_string(text)};
}

static sb_status report_no_verdict(cli_arguments *arguments, const char *reason) {
    sb_status status =
        write_junit(arguments, (sb_test_case){.result = SB_TEST_ERROR, .type = "trouble", .text = reason});
    sb_text html = {0};
    if (cli_is_set(arguments, "--html"))
        SB_TRY(cli_write_report(arguments, "--html", sb_no_verdict_html(reason, &html), &html));
    return status;
}

sb_status cli_prepare_reports(cli_arguments *arguments) {
    return report_no_verdict(arguments, "samebits is still running, or was stopped before it had a verdict");
}

void cli_report_trouble(cli_arguments *arguments) {
    sb_text reason = {0};
    sb_text_append_printable(&reason, sb_last_error());
    sb_status ignored = report_no_verdict(arguments, sb_text_string(&reason)); // the user has been told of the first
    (void)ignored;
    sb_text_release(&reason);
}

sb_status cli_report(cli_arguments *arguments, const sb_verdict *verdict, bool passed, sb_text *out) {
    sb_text html = {0}, text = {0};
    if (cli_is_set(arguments, "--html"))
        SB_TRY(cli_write_report(arguments, "--html", sb_verdict_html(verdict, &html), &html));
    sb_status status = sb_verdict_text(verdict, &text);
    if (status == SB_OK)
        status = write_junit(arguments, test_of(verdict->finding_count > 0 ? verdict->findings : NULL, passed, &text));
    sb_text_release(&text);
    SB_TRY(status);
    return cli_is_set(arguments, "--json") ? sb_verdict_json(verdict, out) : sb_verdict_text(verdict, out);
}

sb_status cli_report_grouping(cli_arguments *arguments, const sb_grouping *grouping, sb_text *out) {
    const sb_finding *root = grouping->split_count > 0 ? grouping->splits[0]->finding : NULL;
    sb_text html = {0}, text = {0};
    if (cli_is_set(arguments, "--html"))
        SB_TRY(cli_write_report(arguments, "--html", sb_grouping_html(grouping, &html), &html));
    sb_status status = sb_grouping_text(grouping, &text);
    if (status == SB_OK)
        status = write_junit(arguments, test_of(root, grouping->outcome == SB_IDENTICAL, &text));
    sb_text_release(&text);
    SB_TRY(status);
    return cli_is_set(arguments, "--json") ? sb_grouping_json(grouping, out) : sb_grouping_text(grouping, out);
}
