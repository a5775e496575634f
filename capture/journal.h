// SQLite's rollback journal, which a run that was killed leaves beside its file. Private to capture/.
#pragma once

#include "base/files.h"

sb_path_text sb_journal_path(const char *path);
// Whether undoing the commit that broke off would leave the database empty.
bool sb_journal_empties(const char *path);
// Copies a database with its journal, if it has one.
sb_status sb_copy_with_journal(const char *from, const char *to) SB_MUST_USE;
