// What `vary` prints.
#include <math.h>

#include "compare/dependence.h"
#include "compare/differences.h"
#include "compare/verdict_parts.h"

static const char *const effect_names[] = {[SB_SAME] = "same",
                                           [SB_DIFFERS] = "differs",
                                           [SB_MASKED] = "masked",
                                           [SB_UNTRIED] = "untried",
                                           [SB_FAILED] = "failed"};

static const char *names_with(sb_page *page, const sb_dependence *dependence, sb_effect effect) {
    const char *names = "";
    for (int i = 1; i < dependence->count; i++)
        if (dependence->variations[i].effect == effect)
            names = sb_page_join(page, names, ", ", dependence->variations[i].name);
    return names;
}

static const char *headline(sb_page *page, const sb_dependence *dependence) {
    const char *steps =
        SB_PIECE(page, "%lld step%s", (long long)dependence->base->steps, dependence->base->steps == 1 ? "" : "s");
    const char *causes = names_with(page, dependence, SB_DIFFERS);
    if (dependence->variations[0].effect == SB_DIFFERS)
        return SB_PIECE(page, "DIVERGED within %s: two unchanged runs differ%s%s", steps,
                        *causes ? ", and the result also depends on: " : "", causes);
    if (*causes)
        return SB_PIECE(page, "DIVERGED within %s: the result depends on: %s", steps, causes);
    if (sb_dependence_outcome(dependence) == SB_INCOMPLETE)
        return SB_PIECE(page, "INCOMPLETE: no change made a difference in %s, but not every run went well", steps);
    return SB_PIECE(page, "IDENTICAL over %s: the result depends on none of the changes that were tried", steps);
}

static const char *describe_effect(sb_page *page, const sb_variation *variation) {
    const sb_finding *root = variation->verdict.findings;
    switch (variation->effect) {
    case SB_SAME: return "same bits";
    case SB_MASKED: return "cannot be told: unchanged runs part there too";
    case SB_UNTRIED: return SB_PIECE(page, "not tried: %s", variation->note);
    case SB_FAILED: return SB_PIECE(page, "FAILED: %s", variation->note);
    default:
        return SB_PIECE(page, "DIFFERS%s at step %lld, %s",
                        root->size > 0 ? SB_PIECE(page, " by %.0e", root->size) : "", (long long)root->step,
                        sb_place_of(page, root));
    }
}

static sb_lines list_coverage(sb_arena *arena, const sb_dependence *dependence) {
    sb_lines lines = {0};
    const sb_run_header *header = &dependence->base->header;
    for (const sb_entry *remark = header->remarks.items; remark < header->remarks.items + header->remarks.count;
         remark++)
        sb_lines_add(arena, &lines, remark->key);
    if (!dependence->has_ops)
        sb_lines_add(arena, &lines, "single ops are not on record, so those that are known to race cannot be listed");
    if (dependence->variations[0].effect == SB_SAME && !sb_is_wholly_exact(header))
        sb_lines_add(arena, &lines,
                     "two runs that agree do not rule out a race, and later steps, other library "
                     "versions and other devices were not tried");
    return lines;
}

static void write_racy_ops(sb_page *page, const sb_dependence *dependence) {
    if (dependence->has_ops)
        sb_page_line(page, dependence->racy_count > 0 ? "Ops seen that are known to race:"
                                                      : "No op was seen that is known to race.");
    for (const sb_racy_op *racy = dependence->racy_ops; racy < dependence->racy_ops + dependence->racy_count; racy++)
        sb_page_paragraph(
            page, SB_PIECE(page, "  %-16s", racy->is_here ? "on this device" : "on a GPU"),
            SB_PIECE(page, "%s at %s%s", racy->op, racy->place,
                     racy->places > 1 ? SB_PIECE(page, " and %lld more", (long long)racy->places - 1) : ""));
}

sb_status sb_dependence_text(const sb_dependence *dependence, sb_text *out) {
    sb_page page = {.out = out};
    sb_page_line(&page, headline(&page, dependence));
    for (const sb_variation *each = dependence->variations; each < dependence->variations + dependence->count; each++) {
        const char *change = each->to ? SB_PIECE(&page, "%s -> %s", each->from, each->to) : "";
        const char *label = SB_PIECE(&page, "  %-16s %-19s ", each->name, change);
        sb_page_paragraph(&page, label, describe_effect(&page, each));
        if (each->effect != SB_DIFFERS)
            continue;
        const sb_finding *root = each->verdict.findings;
        const char *indent = SB_PIECE(&page, "%*s", (int)strlen(label), "");
        sb_page_paragraph(&page, indent, SB_PIECE(&page, "%s: %s", sb_cause_names[root->cause], root->reason));
        sb_page_paragraph(&page, indent, SB_PIECE(&page, "Fix: %s", root->advice));
    }
    write_racy_ops(&page, dependence);
    sb_lines coverage = list_coverage(&page.arena, dependence);
    for (int64_t i = 0; i < coverage.count; i++)
        sb_page_paragraph(&page, "Coverage: ", SB_PIECE(&page, "%s.", coverage.items[i]));
    return sb_page_finish(&page);
}

static json_t *variation_json(const sb_variation *variation) {
    return json_pack("{s:s, s:o, s:o, s:s, s:o, s:o}", "name", variation->name, "from", sb_json_text(variation->from),
                     "to", sb_json_text(variation->to), "result", effect_names[variation->effect], "note",
                     sb_json_text(variation->note), "finding",
                     variation->effect == SB_DIFFERS ? sb_finding_json(variation->verdict.findings) : json_null());
}

sb_status sb_dependence_json(const sb_dependence *dependence, sb_text *out) {
    json_t *changes = json_array(), *racy_ops = json_array();
    for (int i = 0; i < dependence->count; i++)
        changes = sb_json_append(changes, variation_json(&dependence->variations[i]));
    for (const sb_racy_op *racy = dependence->racy_ops; racy < dependence->racy_ops + dependence->racy_count; racy++)
        racy_ops = sb_json_append(racy_ops, json_pack("{s:o, s:o, s:I, s:b}", "op", sb_json_text(racy->op), "where",
                                                      sb_json_text(racy->place), "places", (json_int_t)racy->places,
                                                      "on_this_device", racy->is_here));
    sb_arena arena = {0};
    sb_lines coverage = list_coverage(&arena, dependence);
    json_t *lines = arena.failed ? NULL : sb_lines_json(&coverage);
    sb_arena_release(&arena);
    SB_TRY(sb_json_write(json_pack("{s:s, s:I, s:o, s:o, s:o}", "verdict",
                                   sb_outcome_names[sb_dependence_outcome(dependence)], "steps_compared",
                                   (json_int_t)dependence->base->steps, "changes", changes, "racy_ops", racy_ops,
                                   "coverage", lines),
                         JSON_INDENT(2), out));
    sb_text_append(out, "\n", 1);
    return sb_text_status(out);
}
