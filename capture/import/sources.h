// Finds and reads the files that an import names. Private to capture/import/.
#pragma once

#include "capture/import/import.h"
#include "capture/import/log.h"

typedef struct {
    sb_arena arena;
    sb_log *logs; // in the order of their formats
    sb_entries remarks, users;
    sb_arena *texts; // of the files that have a format
    int64_t text_count, text_capacity;
} sb_sources;

// On failure too, the sources must be released.
sb_status sb_sources_read(sb_sources *sources, const sb_import_request *request) SB_MUST_USE;
void sb_sources_release(sb_sources *sources);
