// Two PyTorch runs side by side, and the means to cite what they hold. Private to compare/.
#pragma once

#include "capture/pytorch/vocabulary.h"
#include "compare/causes.h"
#include "compare/differences.h"

// Steps are numbered as in the run that starts first.
typedef struct {
    sb_verdict *verdict;
    sb_arena *arena;
    sb_run *run[2];
    int64_t offset[2]; // not 0 for a run that goes on from a checkpoint of the other
    int64_t first, end;
    int shards[2];
} sb_pair;

#define SB_SAY(pair, ...) sb_arena_format((pair)->arena, __VA_ARGS__)
const char *sb_say_hash(const sb_pair *pair, uint64_t hash); // as the views of a run file spell it

sb_status sb_pair_read_step(const sb_pair *pair, int64_t step, sb_arena *arena, sb_step_record record[2]) SB_MUST_USE;

// Of texts of the form "key=value ~key=value". A word with the mark describes the circumstances, and need not matter.
const char *sb_word_value(sb_arena *arena, const char *words, const char *key); // with or without the mark; or NULL
bool sb_has_word(const char *words, const char *key);
// Cites the word if it differs, and says whether it does.
bool sb_cite_word(const sb_pair *pair, sb_finding *finding, const char *key, const char *a, const char *b);
// The unmarked words that differ. With `shared`, only those that both texts have.
sb_differences sb_differing_arguments(sb_arena *arena, const char *a, const char *b, bool shared);

// Cites the config's differences that have these very values, and says whether there are any.
bool sb_cite_config_with(const sb_pair *pair, sb_finding *finding, const char *a, const char *b);
bool sb_cites_config(const sb_finding *finding);
