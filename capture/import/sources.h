// Finds and reads the files that an import names. Private to capture/import/.
#pragma once

#include "capture/import/import.h"
#include "capture/import/log.h"

typedef struct {
    sb_arena arena;
    sb_log *logs; // in the order of their formats
    sb_entries remarks, users;
} sb_sources;

sb_status sb_sources_read(sb_sources *sources, const sb_import_request *request) SB_MUST_USE;
