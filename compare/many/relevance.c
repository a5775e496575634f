#include <ctype.h>

#include "compare/many/settings.h"

const char *const sb_relevance_names[] = {"cited", "cited-later", "uncited", "harmless"};

static bool names_place(const char *where, const char *place) {
    return where && sb_starts_with(where, place) && (!where[strlen(place)] || where[strlen(place)] == ' ');
}

// A kernel's role is its phase, and its owner its place.
static bool is_kernel_of(const sb_finding *finding, const sb_difference *evidence, const sb_difference *kernel) {
    if (!sb_starts_with(evidence->key, "kernel"))
        return false;
    if (sb_starts_with(evidence->key, "kernel of "))
        return sb_ends_with(kernel->key, evidence->key);
    return sb_equal(kernel->role, sb_phase_names[finding->phase]) && names_place(finding->where, kernel->owner);
}

bool sb_is_evidence_of(const sb_difference *evidence, const char *section, const char *key) {
    if (!sb_equal(evidence->section, "step"))
        return sb_equal(evidence->section, section) && sb_equal(evidence->key, key);
    // What a step or an op had, such as its threads, may be a setting of the whole run under a longer name.
    const char *dot = strrchr(key, '.');
    return (sb_equal(evidence->key, key) || (dot && sb_equal(evidence->key, dot + 1))) &&
           !sb_are_same_values(evidence->value[0], evidence->value[1]);
}

static bool cites(const sb_finding *finding, const sb_difference *setting) {
    const sb_differences *evidence = &finding->evidence;
    for (const sb_difference *item = evidence->items; item < evidence->items + evidence->count; item++)
        if (sb_equal(setting->section, "kernels") ? is_kernel_of(finding, item, setting)
                                                  : sb_is_evidence_of(item, setting->section, setting->key))
            return true;
    return false;
}

// A PyTorch program's config has no roles, so this goes by the usual names. It only labels a setting that no finding
// rests on.
static bool names_output(const char *key) {
    static const char *const names[] = {
        "out",        "outdir",         "output",     "outputdir", "outputfolder",   "outputpath", "savedir",
        "savepath",   "logdir",         "loggingdir", "logfile",   "workdir",        "rundir",     "runname",
        "resultsdir", "experimentname", "expname",    "project",   "defaultrootdir", NULL};
    char letters[32];
    size_t length = 0;
    const char *dot = strrchr(key, '.');
    for (const char *at = dot ? dot : key; *at && length + 1 < sizeof letters; at++)
        if (isalnum((unsigned char)*at))
            letters[length++] = (char)tolower((unsigned char)*at);
    letters[length] = '\0';
    return sb_word_index(letters, names) >= 0;
}

static bool is_harmless(const sb_grouping *grouping, const sb_difference *setting) {
    if (sb_equal(setting->role, SB_ROLE_IDLE) || sb_equal(setting->role, SB_ROLE_PLACEMENT))
        return true;
    if (sb_equal(setting->section, "config"))
        return !*setting->role && names_output(setting->key);
    bool all_exact = true;
    for (int run = 0; run < grouping->run_count; run++)
        all_exact &= sb_is_wholly_exact(&grouping->runs[run]->header);
    return all_exact && sb_equal(setting->section, "environment");
}

sb_relevance sb_relevance_of(const sb_grouping *grouping, sb_split *const *splits, int count,
                             const sb_difference *setting) {
    sb_relevance relevance = is_harmless(grouping, setting) ? SB_HARMLESS : SB_UNCITED;
    for (sb_split *const *split = splits; split < splits + count; split++) {
        for (int i = 1; i < (*split)->branch_count; i++) {
            const sb_verdict *verdict = (*split)->branches[i].verdict;
            for (int64_t j = 0; j < verdict->finding_count && relevance != SB_CITED; j++)
                if (cites(&verdict->findings[j], setting))
                    relevance = j == 0 ? SB_CITED : SB_CITED_LATER;
        }
    }
    return relevance;
}
