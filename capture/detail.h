// How much is kept of each step. The rule looks at the step number and the model's size alone, so two machines keep
// the same steps; and it thins by powers of two, so two models of different size still share most.
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef enum { SB_KEEP_STEP, SB_KEEP_HASHES, SB_KEEP_SKETCHES } sb_keep;

typedef struct {
    enum { SB_DETAIL_BUDGET, SB_DETAIL_STEPS, SB_DETAIL_OPS } level;
    int64_t first, end; // for SB_DETAIL_OPS
} sb_detail;

// "auto", "steps", "ops" or "ops:A:B".
sb_status sb_detail_parse(const char *text, sb_detail *detail) SB_MUST_USE;
// "A:B" means steps A to B - 1, and either may be left out.
sb_status sb_step_range_parse(const char *text, int64_t *first, int64_t *end) SB_MUST_USE;

typedef struct {
    char text[48];
} sb_detail_text;
sb_detail_text sb_detail_format(const sb_detail *detail);

sb_keep sb_detail_at(const sb_detail *detail, int64_t step, int64_t tensors_per_step);
