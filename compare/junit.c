#include "compare/junit.h"

#include "base/markup.h"

static void write_suite_tag(const char *tag, const sb_test_case *test, sb_text *out) {
    sb_markup(out, "<%s name=\"samebits\" tests=\"1\" failures=\"%d\" errors=\"%d\">\n", tag,
              test->result == SB_TEST_FAILURE, test->result == SB_TEST_ERROR);
}

sb_status sb_junit_xml(const sb_test_case *test, sb_text *out) {
    static const char *const tags[] = {
        [SB_TEST_PASSED] = "system-out", [SB_TEST_FAILURE] = "failure", [SB_TEST_ERROR] = "error"};
    sb_text message = {0};
    sb_text_append(&message, test->text, strcspn(test->text, "\n"));

    sb_markup(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    write_suite_tag("testsuites", test, out);
    write_suite_tag("testsuite", test, out);
    sb_markup(out, "<testcase classname=\"samebits\" name=\"%s\">\n<%s", test->name, tags[test->result]);
    if (test->result != SB_TEST_PASSED)
        sb_markup(out, " type=\"%s\" message=\"%s\"", test->type, sb_text_string(&message));
    sb_markup(out, ">");
    sb_markup_lines(out, test->text);
    sb_markup(out, "</%s>\n</testcase>\n</testsuite>\n</testsuites>\n", tags[test->result]);

    out->failed |= message.failed;
    sb_text_release(&message);
    return sb_text_status(out);
}
