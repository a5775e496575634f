#include "compare/many/split_text.h"

#include "base/integers.h"
#include "compare/many/settings.h"
#include "compare/noise.h"
#include "compare/verdict_parts.h"

enum { MOST_NAMES = 20, FEW_NAMES = 3, MOST_EVIDENCE = 3, MOST_CAUSES = 3, BRIEF_SPLITS = 4 };

const char *sb_and_more(sb_page *page, const char *list, int64_t more) {
    return more > 0 ? SB_PIECE(page, "%s and %lld more (see --json)", list, (long long)more) : list;
}

// "a.db and b.db | c.db"
static const char *name_branches(sb_page *page, const sb_grouping *grouping, const sb_split *split, int most) {
    const char *list = "";
    int shown = (int)sb_min(split->branch_count, most);
    for (int i = 0; i < shown; i++)
        list =
            sb_page_join(page, list, " | ", sb_name_members(&page->arena, grouping, split->branches[i].members, most));
    return shown < split->branch_count ? SB_PIECE(page, "%s | %d more groups", list, split->branch_count - shown)
                                       : list;
}

const char *sb_setting_in_brief(sb_page *page, const sb_setting *setting, int count) {
    const char *list = "", *const *values = setting->values;
    for (int i = 0; i < count && i < SB_MOST_VALUES; i++) {
        int other = 0;
        while (other + 1 < count && sb_are_same_values(values[i], values[other]))
            other++;
        list = sb_page_join(
            page, list, " | ",
            sb_shorten(page, &(sb_difference){.key = setting->key, .value = {values[i], values[other]}}, 0));
    }
    return SB_PIECE(page, "%s (%s%s)", setting->key, list, count > SB_MOST_VALUES ? " | ..." : "");
}

static const char *list_settings(sb_page *page, const sb_split *split, sb_relevance least, sb_relevance most) {
    const char *list = "";
    int64_t count = 0;
    for (const sb_setting *each = split->settings.items; each < split->settings.items + split->settings.count; each++)
        if (each->relevance >= least && each->relevance <= most && count++ < SB_MOST_SETTINGS)
            list = sb_page_join(page, list, ", ", sb_setting_in_brief(page, each, split->branch_count));
    return sb_and_more(page, list, count - SB_MOST_SETTINGS);
}

// A setting that is cited, and is not the same throughout a group, is no more than this pair's.
static const char *list_evidence(sb_page *page, const sb_split *split, const sb_verdict *verdict) {
    const sb_differences *evidence = &verdict->findings->evidence;
    const char *list = "";
    int64_t count = 0;
    for (const sb_difference *item = evidence->items; item < evidence->items + evidence->count; item++) {
        bool is_listed = false;
        for (const sb_setting *each = split->settings.items; each < split->settings.items + split->settings.count;
             each++)
            is_listed |= sb_equal(each->section, "kernels")
                             ? each->relevance == SB_CITED && sb_equal(item->key, "kernel")
                             : sb_is_evidence_of(item, each->section, each->key);
        if (!is_listed && count++ < MOST_EVIDENCE)
            list = sb_page_join(page, list, "; ",
                                SB_PIECE(page, "%s is %s in %s, %s in %s", item->key, sb_shorten(page, item, 0),
                                         verdict->run[0]->path, sb_shorten(page, item, 1), verdict->run[1]->path));
    }
    return sb_and_more(page, list, count - MOST_EVIDENCE);
}

// Branches with one cause are told as one.
static bool has_new_cause(const sb_split *split, int branch) {
    for (int earlier = 1; earlier < branch; earlier++)
        if (split->branches[earlier].verdict->findings->cause == split->branches[branch].verdict->findings->cause)
            return false;
    return true;
}

static int count_causes(const sb_split *split) {
    int count = 0;
    for (int i = 1; i < split->branch_count; i++)
        count += has_new_cause(split, i);
    return count;
}

static void write_cause(sb_page *page, const sb_split *split, const sb_verdict *verdict) {
    const sb_finding *root = verdict->findings;
    const char *pair = count_causes(split) == 1
                           ? ""
                           : SB_PIECE(page, "of %s against %s, ", verdict->run[1]->path, verdict->run[0]->path);
    sb_page_paragraph(page, "  Cause    ", SB_PIECE(page, "%s%s: %s", pair, sb_cause_of(page, root), root->reason));
    sb_page_paragraph(page, "  Evidence ", list_evidence(page, split, verdict));
    const char *later = "";
    for (const sb_finding *each = root + 1; each < root + verdict->finding_count; each++)
        later = sb_page_join(
            page, later, "; ",
            SB_PIECE(page, "from step %lld %s (%s)", (long long)each->step, each->reason, sb_cause_of(page, each)));
    if (*later)
        sb_page_paragraph(page, "  Also     ",
                          SB_PIECE(page, "in %s against %s, %s", verdict->run[1]->path, verdict->run[0]->path, later));
    sb_page_paragraph(page, "  Fix      ", root->advice);
    if (root->capture)
        sb_page_paragraph(page, "  Detail   ", SB_PIECE(page, "for more, repeat the runs as: %s", root->capture));
}

// The pair that fares worst speaks for the split.
static const char *describe_noise(sb_page *page, const sb_split *split) {
    static const int badness[] = {[SB_INSIDE] = 0, [SB_UNDECIDED] = 1, [SB_OUTSIDE] = 2};
    const sb_verdict *worst = split->branches[1].verdict;
    if (!worst->noise)
        return "";
    for (const sb_branch *each = split->branches + 2; each < split->branches + split->branch_count; each++)
        worst = badness[each->verdict->noise->place] > badness[worst->noise->place] ? each->verdict : worst;
    return SB_PIECE(page, "of %s against %s, %s", worst->run[1]->path, worst->run[0]->path, worst->noise->summary);
}

const char *sb_place_of_split(sb_page *page, const sb_split *split) {
    const sb_finding *root = split->finding;
    const sb_run_header *header = &split->branches[1].verdict->run[0]->header;
    if (!sb_is_imported(header))
        return SB_PIECE(page, "step %lld, %s", (long long)root->step, sb_place_of(page, root));
    return SB_PIECE(page, "step %lld (%s %lld in the logs), %s", (long long)root->step, header->log.unit,
                    (long long)(root->step + header->log.first_number), root->where);
}

static void write_split(sb_page *page, const sb_grouping *grouping, const sb_split *split, int most_names) {
    sb_page_line(page, SB_PIECE(page, "Split at %s", sb_place_of_split(page, split)));
    sb_page_paragraph(page, "  Groups   ", name_branches(page, grouping, split, most_names));
    if (split->undecided.count > 0)
        sb_page_paragraph(page, "  Unknown  ",
                          SB_PIECE(page, "the records of %s do not show which way %s here",
                                   sb_name_members(&page->arena, grouping, split->undecided, SB_MOST_VALUES),
                                   split->undecided.count == 1 ? "it goes" : "they go"));
    if (split->branch_count == 2)
        sb_page_paragraph(page, "  Seen     ", split->finding->observed);
    for (int i = 1, told = 0; i < split->branch_count && told < MOST_CAUSES; i++) {
        if (has_new_cause(split, i)) {
            write_cause(page, split, split->branches[i].verdict);
            told++;
        }
    }
    const char *cited = list_settings(page, split, SB_CITED, SB_CITED_LATER);
    sb_page_paragraph(page, "  Settings ", split->settings.count > 0 ? cited : "none separates these groups");
    sb_page_paragraph(page, "  Uncited  ", list_settings(page, split, SB_UNCITED, SB_UNCITED));
    sb_page_paragraph(page, "  Harmless ", list_settings(page, split, SB_HARMLESS, SB_HARMLESS));
    sb_page_paragraph(page, "  Noise    ", describe_noise(page, split));
}

void sb_write_splits(sb_page *page, const sb_grouping *grouping) {
    int at = 0;
    for (int causes = 0; at < grouping->split_count; at++) {
        causes += count_causes(grouping->splits[at]);
        if (at > 0 && causes > MOST_CAUSES)
            break;
        write_split(page, grouping, grouping->splits[at], at == 0 ? MOST_NAMES : SB_MOST_VALUES);
    }
    for (int end = at + BRIEF_SPLITS; at < grouping->split_count && at < end; at++) {
        const sb_split *split = grouping->splits[at];
        sb_page_paragraph(page, "Split at ",
                          SB_PIECE(page, "step %lld, %s, %s: %s", (long long)split->finding->step,
                                   sb_phase_names[split->finding->phase], sb_cause_of(page, split->finding),
                                   name_branches(page, grouping, split, FEW_NAMES)));
    }
    if (at < grouping->split_count)
        sb_page_line(page, SB_PIECE(page, "And %d more (see --json).", grouping->split_count - at));
}
