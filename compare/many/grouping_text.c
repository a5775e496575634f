// Three or more runs on one screen, with the answer first.
#include "base/integers.h"
#include "compare/many/split_text.h"

enum { MOST_REMARKS = 3 };

const char *sb_name_members(sb_arena *arena, const sb_grouping *grouping, sb_members members, int most) {
    int named = members.count > most ? (int)sb_max(most - 1, 1) : members.count;
    const char *list = "";
    for (int i = 0; i < named; i++) {
        const char *separator = i == 0 ? "" : i + 1 < members.count ? ", " : " and ";
        list = sb_arena_format(arena, "%s%s%s", list, separator, grouping->runs[members.items[i]]->path);
    }
    return named < members.count ? sb_arena_format(arena, "%s and %d more", list, members.count - named) : list;
}

static const char *describe_steps(sb_arena *arena, const sb_grouping *grouping) {
    long long count = grouping->steps_compared, first = grouping->first_step;
    return grouping->whole_runs ? sb_arena_format(arena, "%lld step%s", count, count == 1 ? "" : "s")
                                : sb_arena_format(arena, "steps %lld to %lld", first, first + count - 1);
}

const char *sb_grouping_headline(sb_arena *arena, const sb_grouping *grouping) {
    int count = grouping->run_count;
    if (grouping->outcome == SB_IDENTICAL)
        return sb_arena_format(arena, "IDENTICAL over %s, in all %d runs", describe_steps(arena, grouping), count);
    if (grouping->outcome == SB_INCOMPLETE && sb_is_imported(&grouping->runs[0]->header))
        return sb_arena_format(arena, "INCOMPLETE: no two of the %d logs differ, as printed, in a value that both have",
                               count);
    if (grouping->outcome == SB_INCOMPLETE)
        return sb_arena_format(arena, "INCOMPLETE: no two of the %d runs part as far as both go, and %s", count,
                               grouping->steps_compared == 0
                                   ? "there is no step that all have"
                                   : sb_arena_format(arena, "all have %s", describe_steps(arena, grouping)));
    long long step = grouping->splits[0]->finding->step;
    if (grouping->odd_one_out >= 0)
        return sb_arena_format(arena, "DIVERGED at step %lld: %s is the odd one out of %d runs", step,
                               grouping->runs[grouping->odd_one_out]->path, count);
    if (grouping->group_count == count)
        return sb_arena_format(arena, "DIVERGED at step %lld: no two of the %d runs stay together", step, count);
    return sb_arena_format(arena, "DIVERGED at step %lld: the %d runs fall into %d groups", step, count,
                           grouping->group_count);
}

static void write_remarks(sb_page *page, const char *label, const sb_lines *lines) {
    for (int64_t i = 0; i < lines->count && i < MOST_REMARKS; i++) {
        int64_t more = i + 1 == MOST_REMARKS ? lines->count - MOST_REMARKS : 0;
        sb_page_paragraph(
            page, label,
            SB_PIECE(page, "%s.",
                     sb_and_more(page, SB_PIECE(page, "%s%s", lines->items[i], more > 0 ? ";" : ""), more)));
    }
}

static bool separates_any(const sb_grouping *grouping, const sb_setting *setting) {
    for (int i = 0; i < grouping->split_count; i++)
        for (int64_t j = 0; j < grouping->splits[i]->settings.count; j++)
            if (sb_equal(grouping->splits[i]->settings.items[j].key, setting->key))
                return true;
    return false;
}

static void write_other_differences(sb_page *page, const sb_grouping *grouping) {
    const char *list = "";
    int64_t count = 0;
    for (int64_t i = 0; i < grouping->differences.count; i++) {
        const sb_setting *setting = &grouping->differences.items[i];
        if (!separates_any(grouping, setting) && count++ < SB_MOST_SETTINGS)
            list = sb_page_join(page, list, ", ",
                                grouping->run_count <= SB_MOST_VALUES
                                    ? sb_setting_in_brief(page, setting, grouping->run_count)
                                    : setting->key);
    }
    const char *label = grouping->outcome == SB_IDENTICAL && grouping->whole_runs ? "Differences that changed no step: "
                        : grouping->outcome == SB_DIVERGED                        ? "Differences within groups: "
                                                                                  : "Differences: ";
    if (count > 0)
        sb_page_paragraph(page, label, SB_PIECE(page, "%s.", sb_and_more(page, list, count - SB_MOST_SETTINGS)));
}

void sb_grouping_page(const sb_grouping *grouping, sb_page *page) {
    sb_page_line(page, sb_grouping_headline(&page->arena, grouping));
    if (grouping->outcome == SB_IDENTICAL && grouping->whole_runs)
        sb_page_paragraph(page, "  Digest   ", sb_digest_hex(&grouping->runs[0]->digest).text);
    sb_write_splits(page, grouping);
    write_remarks(page, "Note: ", &grouping->notes);
    write_remarks(page, "Coverage: ", &grouping->coverage);
    write_other_differences(page, grouping);
}

sb_status sb_grouping_text(const sb_grouping *grouping, sb_text *out) {
    sb_page page = {.out = out};
    sb_grouping_page(grouping, &page);
    return sb_page_finish(&page);
}
