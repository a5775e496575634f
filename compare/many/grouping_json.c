#include "compare/many/settings.h"
#include "compare/verdict_parts.h"

static json_t *path_json(const sb_grouping *grouping, int run) {
    return run < 0 ? json_null() : sb_json_text(grouping->runs[run]->path);
}

static json_t *members_json(const sb_grouping *grouping, sb_members members) {
    json_t *array = json_array();
    for (int i = 0; i < members.count; i++)
        array = sb_json_append(array, path_json(grouping, members.items[i]));
    return array;
}

static json_t *pair_json(const sb_verdict *verdict) {
    return json_pack("[o, o]", sb_json_text(verdict->run[0]->path), sb_json_text(verdict->run[1]->path));
}

// As for two runs, `a` is the first value, and `b` the first that differs from it.
static json_t *setting_json(const sb_setting *setting, int count) {
    json_t *values = json_array();
    int other = 0;
    for (int i = 0; i < count; i++) {
        values = sb_json_append(values, sb_json_text(setting->values[i]));
        other = other == 0 && !sb_are_same_values(setting->values[0], setting->values[i]) ? i : other;
    }
    return json_pack("{s:o, s:o, s:o, s:s, s:o, s:s}", "key", sb_json_text(setting->key), "a",
                     sb_json_text(setting->values[0]), "b", sb_json_text(setting->values[other]), "section",
                     setting->section, "values", values, "relevance", sb_relevance_names[setting->relevance]);
}

static json_t *settings_json(const sb_settings *settings, int count, sb_relevance least) {
    json_t *array = json_array();
    for (int64_t i = 0; i < settings->count; i++)
        if (settings->items[i].relevance >= least)
            array = sb_json_append(array, setting_json(&settings->items[i], count));
    return array;
}

static json_t *split_json(const sb_grouping *grouping, const sb_split *split) {
    json_t *groups = json_array(), *pairs = json_array();
    for (const sb_branch *branch = split->branches; branch < split->branches + split->branch_count; branch++) {
        groups = sb_json_append(groups, members_json(grouping, branch->members));
        if (branch->verdict)
            pairs = sb_json_append(pairs, json_pack("{s:o, s:s, s:o, s:o}", "runs", pair_json(branch->verdict), "cause",
                                                    sb_cause_names[branch->verdict->findings->cause], "growth",
                                                    sb_growth_json(branch->verdict), "noise",
                                                    sb_noise_json(branch->verdict->noise)));
    }
    const sb_finding *finding = split->finding;
    return json_pack("{s:I, s:s, s:o, s:o, s:s, s:o, s:o, s:o, s:o}", "step", (json_int_t)finding->step, "phase",
                     sb_phase_names[finding->phase], "op", sb_json_text(finding->op), "where",
                     sb_json_text(finding->where), "cause", sb_cause_names[finding->cause], "groups", groups,
                     "undecided", members_json(grouping, split->undecided), "settings",
                     settings_json(&split->settings, split->branch_count, SB_CITED), "pairs", pairs);
}

// Roots are in the order of their splits already. A later finding goes behind all that are in no later step.
static json_t *add_finding(json_t *findings, const sb_verdict *verdict, const sb_finding *finding) {
    size_t at = json_array_size(findings);
    while (finding != verdict->findings && at > 1 &&
           json_integer_value(json_object_get(json_array_get(findings, at - 1), "step")) > finding->step)
        at--;
    if (json_array_insert_new(findings, at, sb_json_set(sb_finding_json(finding), "runs", pair_json(verdict))) == 0)
        return findings;
    json_decref(findings);
    return NULL;
}

static json_t *add_findings(json_t *findings, const sb_grouping *grouping, bool roots) {
    for (int i = 0; i < grouping->split_count; i++) {
        for (int j = 1; j < grouping->splits[i]->branch_count; j++) {
            const sb_verdict *verdict = grouping->splits[i]->branches[j].verdict;
            for (int64_t k = !roots; k < (roots ? 1 : verdict->finding_count); k++)
                findings = add_finding(findings, verdict, &verdict->findings[k]);
        }
    }
    return findings;
}

static bool is_in_group(const sb_grouping *grouping, int run) {
    for (const sb_members *group = grouping->groups; group < grouping->groups + grouping->group_count; group++)
        for (int i = 0; i < group->count; i++)
            if (group->items[i] == run)
                return true;
    return false;
}

static const char *shared_unit(const sb_grouping *grouping) {
    const char *unit = grouping->runs[0]->header.log.unit;
    for (int run = 1; run < grouping->run_count; run++)
        if (!sb_equal(unit, grouping->runs[run]->header.log.unit))
            return NULL;
    return *unit ? unit : NULL;
}

sb_status sb_grouping_json(const sb_grouping *grouping, sb_text *out) {
    json_t *groups = json_array(), *splits = json_array(), *runs = json_array(), *undecided = json_array();
    for (int i = 0; i < grouping->group_count; i++)
        groups = sb_json_append(groups, members_json(grouping, grouping->groups[i]));
    for (int i = 0; i < grouping->split_count; i++)
        splits = sb_json_append(splits, split_json(grouping, grouping->splits[i]));
    for (int run = 0; run < grouping->run_count; run++) {
        runs = sb_json_append(runs, sb_run_outline_json(grouping->runs[run]));
        if (!is_in_group(grouping, run))
            undecided = sb_json_append(undecided, path_json(grouping, run));
    }
    json_t *object = json_object();
    object = sb_json_set(object, "verdict", json_string(sb_outcome_names[grouping->outcome]));
    object = sb_json_set(object, "steps_compared", json_integer(grouping->steps_compared));
    if (sb_is_imported(&grouping->runs[0]->header))
        object = sb_json_set(object, "step_unit", sb_json_text(shared_unit(grouping)));
    object = sb_json_set(object, "odd_one_out", path_json(grouping, grouping->odd_one_out));
    object = sb_json_set(object, "groups", groups);
    object = sb_json_set(object, "undecided", undecided);
    object = sb_json_set(object, "splits", splits);
    object = sb_json_set(object, "findings", add_findings(add_findings(json_array(), grouping, true), grouping, false));
    object = sb_json_set(object, "notes", sb_lines_json(&grouping->notes));
    object = sb_json_set(object, "differences", settings_json(&grouping->differences, grouping->run_count, SB_UNCITED));
    object = sb_json_set(object, "coverage", sb_lines_json(&grouping->coverage));
    object = sb_json_set(object, "runs", runs);
    SB_TRY(sb_json_write(object, JSON_INDENT(2), out));
    sb_text_append(out, "\n", 1);
    return sb_text_status(out);
}
