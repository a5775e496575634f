// Makes a run file from what a finished training left behind: logs, results, options and descriptions of the machine.
// docs/import.md lists the formats.
#pragma once

#include "capture/record.h"

typedef struct {
    const char *const *paths; // files and folders, which together describe one run
    int path_count;
    int64_t launch; // which of those that were appended to one log, from 1; 0 for the last that trained
    const char *output;
    bool replace;
} sb_import_request;

// No file is written unless all of the input could be read. What was taken, and what was left out, is in the run's
// remarks.
sb_status sb_import(const sb_import_request *request) SB_MUST_USE;
