#include "compare/many/remarks.h"

#include "base/integers.h"
#include "compare/differences.h"

enum { MOST_NAMES = 4 };

struct sb_remark {
    const char *text;
    bool *concerns; // by run; NULL if the text names its runs itself
};

static bool names_run(const char *text, const sb_run *run) {
    size_t length = strlen(run->path);
    for (const char *at = text; length > 0 && (at = strstr(at, run->path)); at++)
        if ((at == text || at[-1] == ' ') && (!at[length] || strchr(" ,:", at[length])))
            return true;
    return false;
}

sb_status sb_gather_remarks(sb_grouping *grouping, sb_remarks *remarks, const sb_lines *lines, const int pair[2]) {
    sb_arena *arena = &grouping->arena;
    for (int64_t i = 0; i < lines->count; i++) {
        const char *text = lines->items[i];
        int64_t at = 0;
        while (at < remarks->count && !sb_equal(remarks->items[at].text, text))
            at++;
        if (!sb_arena_reserve(arena, &remarks->items, &remarks->capacity, at + 1, sizeof *remarks->items))
            return SB_NO_MEMORY;
        struct sb_remark *remark = &remarks->items[at];
        if (at == remarks->count) {
            remarks->count++;
            remark->text = sb_arena_copy(arena, text);
            if (!names_run(text, grouping->runs[pair[0]]) && !names_run(text, grouping->runs[pair[1]]))
                remark->concerns = sb_arena_allocate(arena, grouping->run_count, sizeof(bool));
        }
        if (remark->concerns)
            remark->concerns[pair[0]] = remark->concerns[pair[1]] = true;
    }
    return sb_arena_status(arena);
}

static const char *state(sb_arena *arena, const sb_grouping *grouping, const char *text, sb_members runs) {
    static const char *const wordings[][2] = {{"both runs", "all runs"}, {"neither run", "no run"}};
    if (runs.count == 0)
        return text;
    if (runs.count < grouping->run_count)
        return sb_arena_format(arena, "%s %s, %s", runs.count == 2 ? "between" : "among",
                               sb_name_members(arena, grouping, runs, MOST_NAMES), text);
    for (int i = 0; i < SB_COUNT(wordings); i++) {
        const char *of_two = wordings[i][0], *at = strstr(text, of_two);
        if (at)
            return sb_arena_format(arena, "%.*s%s%s", (int)(at - text), text, wordings[i][1], at + strlen(of_two));
    }
    return text;
}

void sb_state_remarks(sb_grouping *grouping, const sb_remarks *remarks, sb_lines *lines) {
    sb_arena *arena = &grouping->arena;
    sb_members runs = {sb_arena_allocate(arena, grouping->run_count, sizeof(int))};
    for (int64_t i = 0; runs.items && i < remarks->count; i++) {
        const struct sb_remark *remark = &remarks->items[i];
        runs.count = 0;
        for (int run = 0; remark->concerns && run < grouping->run_count; run++)
            if (remark->concerns[run])
                runs.items[runs.count++] = run;
        sb_lines_add(arena, lines, state(arena, grouping, remark->text, runs));
    }
}
