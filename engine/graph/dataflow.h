// Which temporaries a planned program's ops touch, and which of them can be made a second time with the same bits. It
// is read from the launches, so it needs nothing from an op.
#pragma once

#include "engine/graph/program.h"

// Numbers of temporaries, each once.
typedef struct {
    int64_t *items;
    int64_t count, capacity;
} sb_temporary_set;

// Launches of one op that can be repeated alone: one, or several where the later work in place on what the first made.
typedef struct {
    int64_t op, first_instruction, instruction_count;
    sb_temporary_set reads, writes;
    double work;
} sb_recipe;

typedef struct {
    const sb_recipe *recipe; // NULL if it cannot be made again
    int64_t *uses;           // the ops that touch it, in order
    int64_t use_count, use_capacity;
    int64_t last_wanted; // the last op that touches it, or anything that recipes make from it
} sb_history;

typedef struct {
    const sb_program *program;
    sb_temporary_set *touched; // by each op
    sb_history *histories;     // of each temporary
    sb_recipe *recipes;        // in the program's order
    int64_t recipe_count, recipe_capacity;
    double work; // of the whole program: an estimate of its time, in elements read or written
} sb_dataflow;

// All of it lives in the arena.
sb_status sb_trace_dataflow(sb_arena *arena, const sb_program *program, sb_dataflow *flow) SB_MUST_USE;
