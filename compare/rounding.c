#include "compare/rounding.h"

#include <math.h>

#include "compare/align.h"

static const double widest_rounding = 1e-4;

static bool may_round_differently(const sb_verdict *verdict) {
    static const char *const keys[] = {"mode", "cpu", "torch.threads", "library.libc", NULL};
    for (int64_t i = 0; i < verdict->differences.count; i++) {
        const sb_difference *difference = &verdict->differences.items[i];
        if (!sb_equal(difference->section, "config") &&
            (sb_starts_with(difference->role, SB_ROLE_KERNELS) || sb_starts_with(difference->key, "package.") ||
             sb_word_index(difference->key, keys) >= 0))
            return true;
    }
    return false;
}

// Resizing and initializing round too. With no size on record, a band can vouch for them only where it is narrow.
static bool is_rounded_value(const sb_finding *finding, bool is_elsewhere) {
    return is_elsewhere && (isnan(finding->size) ? finding->step == 0 : finding->size < widest_rounding);
}

static bool is_rounding(const sb_finding *finding, bool is_elsewhere, bool may_race) {
    switch (finding->cause) {
    case SB_CAUSE_KERNEL:
    case SB_CAUSE_PRECISION:
    case SB_CAUSE_RACE: return true;
    case SB_CAUSE_DISTRIBUTION: return finding->only_reorders;
    case SB_CAUSE_DATA_CONTENT:
    case SB_CAUSE_WEIGHTS: return is_rounded_value(finding, is_elsewhere);
    case SB_CAUSE_UNKNOWN:
        if (finding->phase == SB_PHASE_SETUP || finding->phase == SB_PHASE_DATA)
            return is_rounded_value(finding, is_elsewhere);
        // Not all that is evaluated has a value on record, and so a band.
        return (is_elsewhere || may_race) && finding->phase != SB_PHASE_EVALUATION &&
               !(finding->size >= widest_rounding);
    default: return false;
    }
}

// Without ops, a verdict may not see past its root. But rounding chooses no samples, and if it reaches their values, it
// does so from the start or with a finding. *step is -1 if that holds.
static sb_status find_other_batches(const sb_verdict *verdict, int64_t *step) {
    bool are_rounded = false;
    for (*step = verdict->first_step; *step < verdict->first_step + verdict->steps_compared; ++*step) {
        sb_arena arena = {0};
        sb_step_record record[2];
        sb_status status = SB_OK;
        for (int side = 0; side < 2 && status == SB_OK; side++)
            status = sb_run_read_step(verdict->run[side], *step - verdict->offset[side], &arena, &record[side]);
        sb_arena_release(&arena);
        SB_TRY(status);
        bool inputs_differ = sb_part_differs(record, SB_PART_INPUTS);
        are_rounded |= inputs_differ && *step == verdict->first_step;
        for (int64_t i = 0; inputs_differ && i < verdict->finding_count; i++)
            are_rounded |= verdict->findings[i].step == *step && verdict->findings[i].cause == SB_CAUSE_DATA_CONTENT;
        if (inputs_differ && (!are_rounded || sb_part_differs(record, SB_PART_SAMPLES)))
            return SB_OK;
    }
    *step = -1;
    return SB_OK;
}

sb_status sb_doubt_rounding(sb_verdict *verdict, bool may_race, const char **doubt) {
    sb_arena *arena = &verdict->arena;
    bool is_elsewhere = may_round_differently(verdict);
    *doubt = NULL;
    for (int64_t i = 0; i < verdict->finding_count && !*doubt; i++) {
        const sb_finding *each = &verdict->findings[i];
        if (!is_rounding(each, is_elsewhere, may_race))
            *doubt = sb_arena_format(arena, "the finding at step %lld (%s) is not shown to be rounding%s",
                                     (long long)each->step, sb_cause_names[each->cause],
                                     each->cause == SB_CAUSE_UNKNOWN && !is_elsewhere ? ", and the machine is the same"
                                                                                      : "");
    }
    if (*doubt || verdict->finding_count == 0)
        return sb_arena_status(arena);
    int64_t step;
    SB_TRY(find_other_batches(verdict, &step));
    if (step >= 0)
        *doubt = sb_arena_format(arena, "the runs have other batches in step %lld", (long long)step);
    else if (sb_is_wholly_exact(&verdict->run[0]->header) && sb_is_wholly_exact(&verdict->run[1]->header))
        *doubt = "exact mode allows no gap at all";
    return sb_arena_status(arena);
}
