// A lost state shows as some other cause. This tells when a checkpoint is behind it.
#include <stdlib.h>

#include "base/integers.h"
#include "compare/align.h"
#include "compare/pytorch/blame.h"

// Whether the run has a new optimizer at this step, on weights that it has just loaded. A new fold has too, but in both
// runs, and not on the weights of the step before.
static sb_status resumes_at(const sb_pair *pair, int side, int64_t step, sb_arena *arena, const char **source) {
    sb_step_record record[2], before;
    SB_TRY(sb_pair_read_step(pair, step, arena, record));
    const char *start = sb_word_value(arena, record[side].settings, "start");
    *source = sb_word_value(pair->arena, record[side].settings, "loaded");
    if (pair->offset[side] == step) {
        *source = *source ? *source : "its start";
    } else if (!start || !*source || pair->offset[!side] == step) {
        *source = NULL;
    } else if (sb_has_word(record[!side].settings, "start")) {
        SB_TRY(sb_run_read_step(pair->run[side], step - 1 - pair->offset[side], arena, &before));
        *source = before.hash[SB_PART_WEIGHTS] == strtoull(start, NULL, 16) ? *source : NULL;
    }
    return SB_OK;
}

// What the run must have lost for this finding to follow from a resume so many steps before it; or NULL.
static const char *lost_state(const sb_finding *finding, int64_t steps_since, bool generator_differs) {
    switch (finding->cause) {
    case SB_CAUSE_SEED:
    case SB_CAUSE_RNG_STREAM: return generator_differs || steps_since == 0 ? "the generator state" : NULL;
    case SB_CAUSE_DATA_ORDER: return generator_differs || steps_since == 0 ? "its place in the data" : NULL;
    case SB_CAUSE_DATA_CONTENT: return steps_since == 0 ? "its place in the data" : NULL;
    case SB_CAUSE_WEIGHTS: return steps_since == 0 ? "some of its weights or buffers" : NULL;
    case SB_CAUSE_HYPERPARAMETER:
        if (sb_cites_config(finding))
            return NULL;
        if (finding->evidence.count > 0 && sb_ends_with(finding->evidence.items->key, "lr"))
            return "the scheduler's state";
        return steps_since > 0 ? NULL : finding->phase == SB_PHASE_OPTIMIZER ? "the optimizer's state" : "some state";
    case SB_CAUSE_PROGRAM:
        return steps_since > 0 ? NULL : finding->phase == SB_PHASE_OPTIMIZER ? "the optimizer's state" : "some state";
    default: return NULL;
    }
}

static sb_status blame_resume_at(const sb_pair *pair, int64_t step, sb_arena *arena, sb_finding *finding,
                                 bool *resumed) {
    const char *source[2];
    for (int side = 0; side < 2; side++)
        SB_TRY(resumes_at(pair, side, step, arena, &source[side]));
    if (!(*resumed = source[0] || source[1]))
        return SB_OK;
    sb_step_record record[2];
    SB_TRY(sb_pair_read_step(pair, step, arena, record));
    const char *lost = lost_state(finding, finding->step - step, sb_part_differs(record, SB_PART_GENERATOR));
    if (!lost)
        return SB_OK;
    sb_cite_values(pair->verdict, finding, "checkpoint loaded at", source[0], source[1]);
    if (!source[0] || !source[1])
        sb_cite_values(pair->verdict, finding, lost, source[0] ? "lost" : "kept", source[1] ? "lost" : "kept");
    sb_conclude(finding, SB_CAUSE_RESUME,
                SB_SAY(pair, "%s resumed at step %lld without %s: %s",
                       source[0] && source[1] ? "one of the runs" : pair->run[!source[0]]->path, (long long)step, lost,
                       finding->reason),
                "save and restore all state: the model's, the optimizer's and the scheduler's state_dict, "
                "torch.get_rng_state() and those of NumPy and random, and the place in the data");
    return SB_OK;
}

// Moves back to the last step at which a run may have resumed: one with loaded weights, or else the first that both
// have.
static sb_status find_candidate(const sb_pair *pair, int64_t *step) {
    int64_t latest = sb_min(*step, pair->offset[0] + pair->offset[1]);
    for (int side = 0; side < 2; side++) {
        int64_t loaded;
        SB_TRY(sb_run_find_setting(pair->run[side], "loaded=", *step - pair->offset[side], &loaded));
        latest = sb_max(latest, loaded + pair->offset[side]);
    }
    *step = sb_min(*step, latest);
    return SB_OK;
}

sb_status sb_blame_resume(const sb_pair *pair, sb_finding *finding) {
    bool resumed = !lost_state(finding, 0, true) || finding->step >= pair->end;
    for (int64_t step = finding->step; !resumed; step--) {
        SB_TRY(find_candidate(pair, &step));
        if (step <= 0 || step < pair->offset[0] + pair->offset[1])
            break;
        sb_arena arena = {0};
        sb_status status = blame_resume_at(pair, step, &arena, finding, &resumed);
        sb_arena_release(&arena);
        SB_TRY(status);
    }
    return SB_OK;
}
