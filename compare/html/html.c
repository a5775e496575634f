#include "compare/html/html.h"

#include "base/integers.h"
#include "base/markup.h"
#include "compare/html/document.h"
#include "compare/html/subject.h"

enum { LETTERS = 26, SUGGESTED_STEPS = 32 };

static sb_status list_runs(sb_subject *subject, sb_run *const *runs, int count) {
    subject->runs = sb_arena_allocate(&subject->arena, count, sizeof(sb_shown_run));
    subject->run_count = count;
    for (int i = 0; subject->runs && i < count; i++)
        subject->runs[i] = (sb_shown_run){runs[i],
                                          count <= LETTERS ? sb_arena_format(&subject->arena, "%c", 'A' + i)
                                                           : sb_arena_format(&subject->arena, "%d", i + 1),
                                          i};
    return subject->runs ? sb_arena_status(&subject->arena) : SB_NO_MEMORY;
}

// Logs may be no more than a config, so the first run need not have a unit or a loss.
static const sb_run *choose_model(const sb_subject *subject) {
    if (subject->pair && subject->pair->finding_count > 0)
        return subject->pair->run[0];
    for (const sb_shown_run *shown = subject->runs; shown < subject->runs + subject->run_count; shown++)
        if (shown->run->metric_count > 0)
            return shown->run;
    return subject->runs->run;
}

// The longest run is shown whole, unless a range was asked for.
static void frame_steps(sb_subject *subject, int64_t first, int64_t end) {
    int64_t last_end = 0;
    for (const sb_shown_run *shown = subject->runs; shown < subject->runs + subject->run_count; shown++)
        last_end = sb_max(last_end, shown->offset + sb_run_length(shown->run));
    subject->model = choose_model(subject);
    subject->first = first;
    subject->end = sb_max(sb_min(end, last_end), first);
    const sb_verdict *pair = subject->pair;
    subject->shift = pair ? sb_shown(subject, pair->run[0])->offset - pair->offset[0] : 0;
    int64_t step = pair && pair->finding_count > 0 ? pair->findings->step + subject->shift : -1;
    subject->parting = step >= first && step <= subject->end ? step : -1;
}

static json_t *frame_json(const sb_subject *subject) {
    json_t *runs = json_array(), *pair = json_array();
    for (const sb_shown_run *shown = subject->runs; shown < subject->runs + subject->run_count; shown++)
        runs = sb_json_append(runs, json_pack("{s:s, s:o, s:i}", "label", shown->label, "path",
                                              sb_json_text(shown->run->path), "group", shown->group));
    for (int side = 0; subject->pair && side < 2; side++)
        pair = sb_json_append(pair, json_string(sb_shown(subject, subject->pair->run[side])->label));
    const sb_run_header *header = &subject->model->header;
    bool is_logged = sb_is_imported(header) && *header->log.unit;
    return json_pack("{s:o, s:o, s:b, s:o, s:I, s:o}", "runs", runs, "pair", pair, "is_logged", is_logged, "unit",
                     sb_json_text(is_logged ? header->log.unit : "step"), "first_number",
                     (json_int_t)(is_logged ? header->log.first_number : 0), "parting",
                     subject->parting >= 0 ? json_integer(subject->parting) : json_null());
}

// The script fills the figure. `absence` says why there is none, or is NULL.
static void write_chart(const char *id, const char *title, const char *absence, sb_text *out) {
    sb_markup(out, "<section id=\"%s\">\n<h2>%s</h2>\n", id, title);
    if (absence)
        sb_markup(out, "<p class=\"absence\">%s</p>\n", absence);
    else
        sb_markup(out, "<figure><p class=\"absence\">This chart is drawn by a script, which has not run. If a server "
                       "forbids it, download the file and open that.</p></figure>\n");
    sb_markup(out, "</section>\n");
}

static const char *why_no_ops(sb_subject *subject) {
    const sb_verdict *pair = subject->pair;
    if (sb_is_imported(&pair->run[0]->header) || sb_is_imported(&pair->run[1]->header))
        return "Logs say nothing of single layers. To see them, run both trainings under samebits record.";
    if (pair->steps_compared == 0)
        return "The runs have no step in common.";
    long long from = sb_max(subject->parting - subject->shift, pair->first_step);
    return sb_arena_format(&subject->arena,
                           "None of these steps has its ops on record in both runs: %s has --detail %s, and %s has "
                           "--detail %s. To see layers, repeat both with --detail ops:%lld:%lld.",
                           pair->run[0]->path, pair->run[0]->header.detail, pair->run[1]->path,
                           pair->run[1]->header.detail, from, from + SUGGESTED_STEPS);
}

static void write_charts(sb_subject *subject, const json_t *figures, sb_text *out) {
    const json_t *heat_map = json_object_get(figures, "heat_map");
    bool has_curves = json_array_size(json_object_get(figures, "curves")) > 0,
         has_gap = json_array_size(json_object_get(json_object_get(figures, "gap"), "points")) > 0,
         has_sizes = json_object_size(json_object_get(heat_map, "medians")) > 0;
    write_chart("loss", "Loss", has_curves ? NULL : "No loss is on record for these steps.", out);
    if (!subject->pair)
        return;
    write_chart(
        "size", "Size of the difference",
        has_gap || has_sizes ? NULL : "No step has a loss in both runs, or a tensor with a measured difference.", out);
    write_chart("layers", "Layer by layer", heat_map ? NULL : why_no_ops(subject), out);
}

static sb_status write_parts(sb_subject *subject, sb_outcome outcome, json_t *figures, sb_text *out) {
    SB_TRY(sb_add_curves(subject, figures));
    SB_TRY(sb_add_heat_map(subject, figures));
    const char *runs = subject->grouping ? sb_arena_format(&subject->arena, "%d runs", subject->run_count)
                                         : sb_arena_format(&subject->arena, "%s and %s", subject->runs[0].run->path,
                                                           subject->runs[1].run->path);
    SB_TRY(sb_open_document(sb_arena_format(&subject->arena, "%s: %s", sb_outcome_names[outcome], runs), out));
    SB_TRY(sb_write_verdict(subject, out));
    write_charts(subject, figures, out);
    SB_TRY(sb_write_tables(subject, out));
    SB_TRY(sb_arena_status(&subject->arena));
    return sb_close_document(figures, out);
}

static sb_status write_report(sb_subject *subject, sb_outcome outcome, sb_text *out) {
    json_t *figures = frame_json(subject);
    sb_status status = figures ? write_parts(subject, outcome, figures, out) : SB_FAIL_MEMORY();
    json_decref(figures);
    return status;
}

sb_status sb_verdict_html(const sb_verdict *verdict, sb_text *out) {
    sb_subject subject = {.pair = verdict};
    sb_status status = list_runs(&subject, verdict->run, 2);
    if (status == SB_OK) {
        for (int side = 0; side < 2; side++)
            subject.runs[side].offset = verdict->offset[side];
        frame_steps(&subject, verdict->asked_first, verdict->asked_end);
        status = write_report(&subject, verdict->outcome, out);
    }
    sb_arena_release(&subject.arena);
    return status;
}

// A run that is in no group must not look like a member of one.
static void colour_by_group(sb_subject *subject) {
    const sb_grouping *grouping = subject->grouping;
    for (int i = 0; i < subject->run_count; i++)
        subject->runs[i].group = -1;
    int group = 0;
    for (; group < grouping->group_count; group++)
        for (int i = 0; i < grouping->groups[group].count; i++)
            subject->runs[grouping->groups[group].items[i]].group = group;
    for (int i = 0; i < subject->run_count; i++)
        if (subject->runs[i].group < 0)
            subject->runs[i].group = group++;
}

sb_status sb_grouping_html(const sb_grouping *grouping, sb_text *out) {
    sb_subject subject = {.grouping = grouping,
                          .pair = grouping->split_count > 0 ? sb_verdict_of_split(grouping->splits[0]) : NULL};
    sb_status status = list_runs(&subject, grouping->runs, grouping->run_count);
    if (status == SB_OK) {
        for (int i = 0; i < grouping->run_count; i++)
            subject.runs[i].offset = grouping->starts[i];
        if (grouping->group_count > 1)
            colour_by_group(&subject);
        frame_steps(&subject, grouping->asked_first, grouping->asked_end);
        status = write_report(&subject, grouping->outcome, out);
    }
    sb_arena_release(&subject.arena);
    return status;
}

sb_status sb_no_verdict_html(const char *reason, sb_text *out) {
    SB_TRY(sb_open_document("no verdict", out));
    sb_markup(out,
              "<header id=\"verdict\" class=\"incomplete\">\n<h1><span class=\"outcome\">NO VERDICT</span></h1>\n"
              "<p class=\"lead\">%s</p>\n</header>\n",
              reason);
    return sb_close_document(NULL, out);
}
