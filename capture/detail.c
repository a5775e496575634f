#include "capture/detail.h"

#include <stdio.h>

#include "base/integers.h"
#include "base/numbers.h"
#include "base/text.h"
#include "capture/format.h"

enum { HASH_BUDGET = 64 << 20, SKETCH_BUDGET = 8 << 20, LEAST_FULL_STEPS = 32, SKETCH_STRIDE = 64 };

static bool parse_bound(const char *text, size_t length, int64_t *bound) {
    char digits[32];
    if (length >= sizeof digits)
        return false;
    snprintf(digits, sizeof digits, "%.*s", (int)length, text);
    return length == 0 || (sb_parse_integer(digits, bound) && *bound >= 0);
}

sb_status sb_step_range_parse(const char *text, int64_t *first, int64_t *end) {
    const char *colon = strchr(text, ':');
    *first = 0;
    *end = INT64_MAX;
    if (!colon || !parse_bound(text, (size_t)(colon - text), first) || !parse_bound(colon + 1, strlen(colon + 1), end))
        return SB_FAIL(SB_INVALID, "'%s' is not a range of steps; write A:B for steps A to B-1, as in 0:100", text);
    if (*first >= *end)
        return SB_FAIL(SB_INVALID, "the range '%s' is empty; A:B means steps A to B-1", text);
    return SB_OK;
}

sb_status sb_detail_parse(const char *text, sb_detail *detail) {
    static const char *const levels[] = {"auto", "steps", "ops", NULL};
    *detail = (sb_detail){.level = SB_DETAIL_OPS, .end = INT64_MAX};
    if (sb_starts_with(text, "ops:"))
        return sb_step_range_parse(text + strlen("ops:"), &detail->first, &detail->end);
    int level = sb_word_index(text, levels);
    if (level < 0)
        return SB_FAIL(SB_INVALID, "'%s' is not a level of detail; write auto, steps, ops or ops:A:B", text);
    detail->level = level;
    return SB_OK;
}

sb_detail_text sb_detail_format(const sb_detail *detail) {
    sb_detail_text out;
    const char *word = detail->level == SB_DETAIL_BUDGET ? "auto" : detail->level == SB_DETAIL_STEPS ? "steps" : "ops";
    if (detail->level != SB_DETAIL_OPS || (detail->first == 0 && detail->end == INT64_MAX))
        snprintf(out.text, sizeof out.text, "%s", word);
    else if (detail->end == INT64_MAX)
        snprintf(out.text, sizeof out.text, "ops:%lld:", (long long)detail->first);
    else
        snprintf(out.text, sizeof out.text, "ops:%lld:%lld", (long long)detail->first, (long long)detail->end);
    return out;
}

// The largest power of two of steps that the budget pays for.
static int64_t affordable_steps(int64_t budget, int64_t bytes_per_step) {
    int64_t steps = LEAST_FULL_STEPS;
    while (2 * steps * sb_max(bytes_per_step, 1) <= budget)
        steps *= 2;
    return steps;
}

// 1 below the horizon, and twice as much each time that the run doubles in length: a file grows as the logarithm.
static int64_t stride_at(int64_t step, int64_t horizon) {
    int64_t stride = 1;
    while (step / stride >= horizon)
        stride *= 2;
    return stride;
}

sb_keep sb_detail_at(const sb_detail *detail, int64_t step, int64_t tensors_per_step) {
    if (detail->level == SB_DETAIL_STEPS)
        return SB_KEEP_STEP;
    if (detail->level == SB_DETAIL_OPS)
        return step >= detail->first && step < detail->end ? SB_KEEP_SKETCHES : SB_KEEP_STEP;

    int64_t stride = stride_at(step, affordable_steps(HASH_BUDGET, tensors_per_step * SB_HASH_BYTES));
    if (step % stride != 0)
        return SB_KEEP_STEP;
    bool early = step < affordable_steps(SKETCH_BUDGET, tensors_per_step * SB_SKETCH_BYTES);
    return early || step % (stride * SKETCH_STRIDE) == 0 ? SB_KEEP_SKETCHES : SB_KEEP_HASHES;
}
