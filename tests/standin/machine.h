// What the stand-in's own files share.
#pragma once

#include "tests/standin/standin.h"

size_t standin_memory_bytes(void);
// Lets the host's code touch device memory, or stops it.
void standin_open_memory(bool open);
// Carries out all the queued work.
void standin_drain(void);

// Written to the file that STANDIN_REPORT names, when the process ends.
typedef struct {
    long allocations, copies_back, bytes_back, waits;
} standin_counts;
extern standin_counts standin_counted;
