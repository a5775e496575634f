// What a training's result depends on: a run, held against repeats of it that each change one thing.
#pragma once

#include "compare/verdict.h"

typedef enum {
    SB_SAME,
    SB_DIFFERS,
    SB_MASKED, // it differs as the plain repeat does, which shows nothing
    SB_UNTRIED,
    SB_FAILED,
} sb_effect;

typedef struct {
    const char *name;      // "threads"
    const char *from, *to; // NULL if nothing was changed
    sb_effect effect;
    const char *note; // why it was not tried, or how it failed
    sb_run *run;
    sb_verdict verdict;
} sb_variation;

typedef struct {
    const char *op, *place; // the first
    int64_t places;
    bool is_here; // or only on a GPU
} sb_racy_op;

enum { SB_MOST_VARIATIONS = 8 };

// A zeroed one is empty. It owns its runs and verdicts.
typedef struct {
    sb_arena arena;
    sb_run *base;
    sb_variation variations[SB_MOST_VARIATIONS]; // the first is the plain repeat
    int count;
    sb_racy_op *racy_ops;
    int64_t racy_count;
    bool has_ops; // on record, to look for racy ones in
} sb_dependence;

// Compares the variation's run with `other`, and sets its effect.
sb_status sb_judge_variation(const sb_dependence *dependence, sb_variation *variation, sb_run *other) SB_MUST_USE;
void sb_variation_clear(sb_variation *variation); // of its run and verdict
sb_status sb_find_racy_ops(sb_dependence *dependence) SB_MUST_USE;
sb_outcome sb_dependence_outcome(const sb_dependence *dependence);
void sb_dependence_release(sb_dependence *dependence);

// The value of a word among the arguments of a PyTorch run's first ops, in its arena; or NULL. *has_ops says whether
// there were any to look in.
sb_status sb_find_op_word(sb_run *run, const char *key, const char **value, bool *has_ops) SB_MUST_USE;

sb_status sb_dependence_text(const sb_dependence *dependence, sb_text *out) SB_MUST_USE;
sb_status sb_dependence_json(const sb_dependence *dependence, sb_text *out) SB_MUST_USE;
