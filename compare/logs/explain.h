// The findings of two logs that differ. Private to compare/logs/.
#pragma once

#include "compare/logs/walk.h"

sb_status sb_explain_logs(sb_verdict *verdict, const sb_log_walk *walk) SB_MUST_USE;
