// SQLite's rollback journal, which a run that was killed leaves beside its file. Private to capture/.
#pragma once

#include "base/files.h"

sb_path_text sb_journal_path(const char *path); // beside the file that a link leads to
// Whether the database holds nothing but a first commit that broke off.
bool sb_broke_off_first_commit(const char *path);
// Copies a database with its journal, if it has one.
sb_status sb_copy_with_journal(const char *from, const char *to) SB_MUST_USE;
