// Causes that show in the settings which every step keeps.
#include "base/numbers.h"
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
    return cite_setting(pair, record, "optimizer_state", finding) &&
           sb_conclude(finding, SB_CAUSE_PROGRAM,
                       "only one run's optimizer begins anew, with no momentum or other state",
                       "keep the optimizer, or restore its state_dict");
}

bool sb_blame_optimizer_settings(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding) {
    static const char *const others[] = {"eval_mode", "autocast", "optimizer_state", NULL};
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
