// Causes that show in the settings which every step keeps.
#include <stdlib.h>

#include "base/numbers.h"
#include "compare/align.h"
#include "compare/pytorch/blame.h"

bool sb_blame_ranks(const sb_pair *pair, sb_finding *finding) {
    if (!sb_cite_some(pair->verdict, finding, SB_ROLE_RANKS, NULL, "world_size"))
        return false;
    return sb_conclude(
        finding, SB_CAUSE_DISTRIBUTION,
        "the world size differs, so each rank has other samples and the gradients are added in another order",
        "use as many ranks in both runs; the same global batch size is not enough");
}

static bool cite_setting(const sb_pair *pair, const sb_step_record record[2], const char *key, sb_finding *finding) {
    return sb_has_word(record[0].settings, key) && sb_has_word(record[1].settings, key) &&
           sb_cite_word(pair, finding, key, record[0].settings, record[1].settings);
}

bool sb_blame_mode(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding) {
    if (!cite_setting(pair, record, "eval_mode", finding))
        return false;
    const sb_difference *resting = &finding->evidence.items[finding->evidence.count - 1];
    bool none[2] = {sb_equal(resting->value[0], "none"), sb_equal(resting->value[1], "none")};
    cite_setting(pair, record, "mode", finding);
    return sb_conclude(finding, SB_CAUSE_PROGRAM,
                       none[0] == none[1] ? "other layers are in eval mode"
                                          : SB_SAY(pair, "%s runs layers in eval mode that %s runs in training mode",
                                                   pair->run[none[0]]->path, pair->run[none[1]]->path),
                       "call model.train() after each evaluation, and put the same layers in eval mode in both runs");
}

bool sb_blame_number_format(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding) {
    if (cite_setting(pair, record, "autocast", finding))
        return sb_conclude(finding, SB_CAUSE_PRECISION, "autocast is set differently",
                           "use the same autocast in both runs");
    return cite_setting(pair, record, "dtype", finding) &&
           sb_conclude(finding, SB_CAUSE_PRECISION, "the weights have another dtype",
                       "use the same dtype in both runs");
}

bool sb_blame_optimizer_kind(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding) {
    sb_differences all = sb_differing_arguments(pair->arena, record[0].settings, record[1].settings, true);
    for (int64_t i = 0; i < all.count; i++) {
        if (sb_ends_with(all.items[i].key, "optimizer")) {
            sb_differences_add(pair->arena, &finding->evidence, all.items[i]);
            return sb_conclude(finding, SB_CAUSE_PROGRAM, "the optimizer is another", "use the same optimizer");
        }
    }
    return false;
}

bool sb_blame_optimizer_settings(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding) {
    static const char *const others[] = {"eval_mode", "autocast", NULL};
    sb_differences found = {0}, all = sb_differing_arguments(pair->arena, record[0].settings, record[1].settings, true);
    if (record[0].lr != record[1].lr)
        sb_differences_add(
            pair->arena, &found,
            (sb_difference){"step", "lr", {SB_SAY(pair, "%.12g", record[0].lr), SB_SAY(pair, "%.12g", record[1].lr)}});
    if (found.count > 0 && sb_equal(found.items->value[0], found.items->value[1]))
        for (int side = 0; side < 2; side++)
            found.items->value[side] = sb_arena_copy(pair->arena, sb_format_real(record[side].lr).text);
    for (int64_t i = 0; i < all.count; i++)
        if (sb_word_index(all.items[i].key, others) < 0 && !sb_ends_with(all.items[i].key, "dtype") &&
            !sb_ends_with(all.items[i].key, "optimizer"))
            sb_differences_add(pair->arena, &found, all.items[i]);
    if (found.count == 0)
        return false;

    bool in_config = false;
    for (int64_t i = 0; i < found.count; i++) {
        sb_differences_add(pair->arena, &finding->evidence, found.items[i]);
        in_config |= sb_cite_config_with(pair, finding, found.items[i].value[0], found.items[i].value[1]);
    }
    bool is_rate = sb_ends_with(found.items->key, "lr");
    if (is_rate && !in_config && !sb_cite_word(pair, finding, "scheduler", record[0].settings, record[1].settings))
        sb_cite(pair->verdict, finding, SB_ROLE_SCHEDULE);
    return sb_conclude(finding, SB_CAUSE_HYPERPARAMETER,
                       is_rate ? "the learning rate differs"
                               : SB_SAY(pair, "the optimizer's %s differs", found.items->key),
                       is_rate ? "give both runs the same rate and schedule, and step the scheduler as often"
                               : "give both optimizers the same settings");
}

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

sb_status sb_blame_resume(const sb_pair *pair, sb_finding *finding) {
    int64_t earliest = pair->offset[0] + pair->offset[1];
    bool resumed = !lost_state(finding, 0, true) || finding->step >= pair->end;
    for (int64_t step = finding->step; step > 0 && step >= earliest && !resumed; step--) {
        sb_arena arena = {0};
        sb_status status = blame_resume_at(pair, step, &arena, finding, &resumed);
        sb_arena_release(&arena);
        SB_TRY(status);
    }
    return SB_OK;
}
