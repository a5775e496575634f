// A file as plain lines of UTF-8, however a terminal or Windows wrote it. Private to capture/import/.
#pragma once

#include "capture/import/log.h"

// Fills in the text and lines of the log at log->path. A file that is not text gets none, however large it is.
sb_status sb_log_load(sb_log *log, int64_t most_bytes) SB_MUST_USE;
