// The verdict on two runs that were imported from logs. It is never "identical". Private to compare/.
#pragma once

#include "compare/verdict.h"

// For a verdict that has its runs and its range, and nothing else yet.
sb_status sb_compare_logs(sb_verdict *verdict) SB_MUST_USE;
