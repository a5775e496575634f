// Packs a step's ops into the run file. What repeats from step to step (the op list, the arguments, the shapes) is
// stored once, under an id taken from its content, so that equal ids in two files mean equal lists. Private to
// capture/.
#pragma once

#include "base/text.h"
#include "capture/database.h"
#include "capture/record.h"

typedef struct {
    sb_database *database;
    sb_text words, packed, sketches; // scratch
} sb_trace_writer;

sb_status sb_trace_write(sb_trace_writer *writer, int64_t step, int64_t start, const sb_trace *trace) SB_MUST_USE;
void sb_trace_writer_release(sb_trace_writer *writer);

// The row of `texts` that holds this text, added if need be.
sb_status sb_intern_text(sb_database *database, const char *text, int64_t *id) SB_MUST_USE;
