// The top of the report: the verdict in the terminal's words, the runs, and how many runs split.
#include "base/markup.h"
#include "compare/html/subject.h"
#include "compare/many/split_text.h"
#include "compare/report.h"

// The outcome is the line's first word.
static void write_headline(sb_arena *arena, const char *line, sb_text *out) {
    int length = (int)strcspn(line, " :");
    sb_markup(out, "<h1><span class=\"outcome\">%s</span> %s</h1>\n", sb_arena_format(arena, "%.*s", length, line),
              line + length + strspn(line + length, " :"));
}

static void write_evidence(const sb_subject *subject, const sb_verdict *verdict, sb_text *out) {
    sb_markup(out, "<dt>Evidence</dt><dd><div class=\"scroll\"><table>\n<thead><tr><td></td>");
    for (int side = 0; side < 2; side++) {
        sb_markup(out, "<th scope=\"col\">");
        sb_write_run_name(sb_shown(subject, verdict->run[side]), out);
        sb_markup(out, "</th>");
    }
    sb_markup(out, "</tr></thead>\n<tbody>\n");
    const sb_differences *evidence = &verdict->findings->evidence;
    for (int64_t i = 0; i < evidence->count; i++)
        sb_write_row(evidence->items[i].key, evidence->items[i].value, 2, false, out);
    sb_markup(out, "</tbody></table></div></dd>\n");
}

static const char *trimmed(sb_arena *arena, const char *label) {
    label += strspn(label, " ");
    size_t length = strlen(label);
    while (length > 0 && strchr(" :", label[length - 1]))
        length--;
    return sb_arena_format(arena, "%.*s", (int)length, label);
}

// All but the first line. Where the terminal has to cut values short, tables have them whole.
static void write_outline(const sb_subject *subject, const sb_verdict *verdict, sb_page *page, sb_text *out) {
    const sb_entry *entry = page->outline.items + 1, *end = page->outline.items + page->outline.count;
    for (; entry < end && !*trimmed(&page->arena, entry->key); entry++)
        sb_markup(out, "<p class=\"lead\">%s</p>\n", entry->value);
    sb_markup(out, "<dl>\n");
    for (const char *label = ""; entry < end; entry++) {
        const char *next = trimmed(&page->arena, entry->key);
        bool is_new = *next && !sb_equal(next, label);
        label = is_new ? next : label;
        bool is_evidence = sb_equal(label, "Evidence") && verdict->finding_count > 0;
        if (is_evidence && is_new)
            write_evidence(subject, verdict, out);
        if (is_evidence || strcasestr(label, "differences"))
            continue;
        if (is_new)
            sb_markup(out, "<dt>%s</dt>", label);
        bool is_answer = *entry->key == ' ' || sb_equal(label, "Also"); // indented on a terminal, or a later finding
        sb_markup(out, is_answer ? "<dd>" : "<dd class=\"aside\">");
        sb_markup(out, "%s</dd>\n", entry->value);
    }
    sb_markup(out, "</dl>\n");
}

static void write_members(const sb_subject *subject, sb_members members, sb_text *out) {
    for (int i = 0; i < members.count; i++)
        sb_write_run_name(&subject->runs[members.items[i]], out);
}

// A column for each branch, and a row for each setting that separates them.
static void write_branches(const sb_subject *subject, const sb_split *split, sb_text *out) {
    sb_markup(out, "<div class=\"scroll\"><table class=\"branches\">\n<thead><tr><td></td>");
    for (int i = 0; i < split->branch_count; i++) {
        sb_markup(out, "<th scope=\"col\">");
        write_members(subject, split->branches[i].members, out);
        sb_markup(out, "</th>");
    }
    sb_markup(out, "</tr></thead>\n<tbody>\n");
    for (int64_t i = 0; i < split->settings.count; i++) {
        const sb_setting *setting = &split->settings.items[i];
        if (setting->relevance != SB_HARMLESS)
            sb_write_row(setting->key, setting->values, split->branch_count, setting->relevance <= SB_CITED_LATER, out);
    }
    sb_markup(out, "</tbody></table></div>\n");
    if (split->settings.count == 0 || split->settings.items->relevance == SB_HARMLESS)
        sb_markup(out, "<p class=\"caption\">No setting on record separates these runs.</p>\n");
    if (split->undecided.count > 0) {
        sb_markup(out, "<p class=\"caption\">The records do not show which way these go: ");
        write_members(subject, split->undecided, out);
        sb_markup(out, "</p>\n");
    }
}

static sb_status write_branch_verdict(const sb_subject *subject, const sb_verdict *verdict, sb_text *out) {
    sb_page page = {0};
    sb_verdict_page(verdict, &page);
    if (!page.arena.failed)
        write_outline(subject, verdict, &page, out);
    return sb_page_finish(&page);
}

// Only the verdict of the first split is in view. The others are folded, and their causes named.
static sb_status write_split(const sb_subject *subject, int index, sb_text *out) {
    const sb_split *split = subject->grouping->splits[index];
    sb_page page = {0};
    sb_markup(out, "<section id=\"split%d\" class=\"split\">\n<h2>Split at %s</h2>\n", index + 1,
              sb_place_of_split(&page, split));
    SB_TRY(sb_page_finish(&page));
    write_branches(subject, split, out);
    for (int i = 1; i < split->branch_count; i++) {
        const sb_verdict *verdict = split->branches[i].verdict;
        sb_markup(out, verdict == subject->pair ? "<details open><summary>" : "<details><summary>");
        sb_markup(out, "%s against %s: %s</summary>\n", verdict->run[0]->path, verdict->run[1]->path,
                  sb_cause_names[verdict->findings->cause]);
        SB_TRY(write_branch_verdict(subject, verdict, out));
        sb_markup(out, "</details>\n");
    }
    sb_markup(out, "</section>\n");
    return SB_OK;
}

static void write_lines(const char *label, const sb_lines *lines, sb_text *out) {
    if (lines->count > 0)
        sb_markup(out, "<dt>%s</dt>", label);
    for (int64_t i = 0; i < lines->count; i++)
        sb_markup(out, "<dd class=\"aside\">%s.</dd>\n", lines->items[i]);
}

static void write_groups(const sb_subject *subject, sb_text *out) {
    const sb_grouping *grouping = subject->grouping;
    sb_markup(out, "<dl>\n");
    for (int i = 0; grouping->group_count > 1 && i < grouping->group_count; i++) {
        sb_markup(out, "<dt>Group %d</dt><dd class=\"group\">", i + 1);
        write_members(subject, grouping->groups[i], out);
        sb_markup(out, "</dd>\n");
    }
    write_lines("Note", &grouping->notes, out);
    write_lines("Coverage", &grouping->coverage, out);
    sb_markup(out, "</dl>\n");
}

static void write_runs(const sb_subject *subject, sb_arena *arena, sb_text *out) {
    sb_markup(out, "<ul class=\"runs\">\n");
    for (const sb_shown_run *shown = subject->runs; shown < subject->runs + subject->run_count; shown++) {
        const sb_run *run = shown->run;
        sb_markup(out, "<li>");
        sb_write_run_name(shown, out);
        if (sb_is_imported(&run->header))
            sb_markup(out, "<small>imported from logs</small>");
        else
            sb_markup(out, "<small>%s, %s, %s</small>", sb_run_state_names[run->ending.state],
                      sb_count_steps(arena, run),
                      sb_is_pytorch(&run->header) ? "PyTorch" : sb_arena_format(arena, "%s mode", run->header.mode));
        sb_markup(out, "</li>\n");
    }
    sb_markup(out, "</ul>\n");
}

sb_status sb_write_verdict(const sb_subject *subject, sb_text *out) {
    const sb_grouping *grouping = subject->grouping;
    sb_page page = {0};
    if (grouping)
        sb_page_line(&page, sb_grouping_headline(&page.arena, grouping));
    else
        sb_verdict_page(subject->pair, &page);
    if (!page.arena.failed) {
        sb_markup(out, "<header id=\"verdict\" class=\"%s\">\n",
                  sb_outcome_names[grouping ? grouping->outcome : subject->pair->outcome]);
        write_headline(&page.arena, page.outline.items->value, out);
        if (grouping)
            write_groups(subject, out);
        else
            write_outline(subject, subject->pair, &page, out);
        write_runs(subject, &page.arena, out);
        sb_markup(out, "</header>\n");
    }
    SB_TRY(sb_page_finish(&page));
    for (int i = 0; grouping && i < grouping->split_count; i++)
        SB_TRY(write_split(subject, i, out));
    return SB_OK;
}
