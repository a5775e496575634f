#include "compare/html/subject.h"

#include "base/markup.h"

enum { COLOURS = 8 }; // in page/style.css

const sb_shown_run *sb_shown(const sb_subject *subject, const sb_run *run) {
    const sb_shown_run *shown = subject->runs;
    while (shown->run != run)
        shown++;
    return shown;
}

const sb_verdict *sb_verdict_of_split(const sb_split *split) {
    int branch = 1;
    while (branch + 1 < split->branch_count && split->branches[branch].verdict->findings != split->finding)
        branch++;
    return split->branches[branch].verdict;
}

void sb_write_run_name(const sb_shown_run *shown, sb_text *out) {
    sb_markup(out, "<span class=\"run\"><b class=\"label c%d\">%s</b> <bdi>%s</bdi></span> ", shown->group % COLOURS,
              shown->label, shown->run->path);
}

void sb_write_row(const char *key, const char *const *values, int count, bool is_cited, sb_text *out) {
    sb_markup(out, is_cited ? "<tr class=\"cited\">" : "<tr>");
    sb_markup(out, "<th scope=\"row\">%s</th>", key);
    for (int i = 0; i < count; i++) {
        if (values[i])
            sb_markup(out, "<td>%s</td>", values[i]);
        else
            sb_markup(out, "<td class=\"none\">none</td>");
    }
    sb_markup(out, "</tr>\n");
}
