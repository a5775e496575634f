// A comparison as one JUnit test case, which CI servers display.
#pragma once

#include "base/text.h"

typedef struct {
    const char *name;
    enum { SB_TEST_PASSED, SB_TEST_FAILURE, SB_TEST_ERROR } result;
    const char *type; // of a failure or an error: a cause, "incomplete" or "trouble"
    const char *text; // its first line is the message
} sb_test_case;

sb_status sb_junit_xml(const sb_test_case *test, sb_text *out) SB_MUST_USE;
