// Starting weights from a file with PyTorch's names and layouts.
#pragma once

#include "base/sha256.h"
#include "base/tensor_file.h"
#include "engine/graph/runner.h"
#include "engine/models/model.h"

// A zeroed one has no weights.
typedef struct {
    sb_tensor_file file;
    const sb_stored_tensor **sources; // for each of the graph's parameters; NULL if it starts afresh
    sb_digest digest;                 // of the file
    const char *notice, *warning;     // for the user, or NULL; they live in the arena
} sb_pretrained;

// Reads the model's file and finds the built graph's parameters in it, whose start becomes SB_START_LOADED. A mismatch
// lists what is missing, extra and misshapen. On failure too, it must be closed.
sb_status sb_pretrained_open(sb_arena *arena, const sb_model *model, sb_graph *graph, sb_pretrained *pretrained)
    SB_MUST_USE;
// Puts the values into the runner's regions.
sb_status sb_pretrained_load(const sb_pretrained *pretrained, const sb_graph *graph, const sb_runner *runner)
    SB_MUST_USE;
void sb_pretrained_close(sb_pretrained *pretrained);
