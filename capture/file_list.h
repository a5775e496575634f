// The table of a data set's sample files. Private to capture/; the reader's side is sb_run_read_files.
#pragma once

#include "capture/database.h"
#include "capture/record.h"

sb_status sb_write_sample_files(sb_database *database, const sb_data_record *data) SB_MUST_USE;
