// The verdict on one screen, with the answer first.
#include <math.h>

#include "base/integers.h"
#include "base/page.h"
#include "compare/logs/words.h"
#include "compare/noise.h"
#include "compare/report.h"
#include "compare/verdict_parts.h"

enum { MOST_EVIDENCE = 6, MOST_DIFFERENCES = 6, DIGEST_DIGITS = 12, LONGEST_VALUE = 60 };

const char *sb_shorten(sb_page *page, const sb_difference *difference, int side) {
    const char *value = difference->value[side];
    if (!value || sb_equal(value, "null"))
        return "none";
    int most = sb_ends_with(difference->key, "sha256") ? DIGEST_DIGITS : LONGEST_VALUE;
    if (strlen(value) <= (size_t)most)
        return value;
    // Long values, such as paths, are shown from just before they part.
    const char *other = difference->value[!side] ? difference->value[!side] : "";
    size_t shared = 0;
    while (value[shared] && value[shared] == other[shared])
        shared++;
    const char *from = shared > (size_t)most / 2 && other[shared] != value[shared] ? value + shared - most / 4 : value;
    return SB_PIECE(page, "%s%.*s%s", from > value ? "..." : "", most, from, strlen(from) > (size_t)most ? "..." : "");
}

static const char *in_brief(sb_page *page, const sb_difference *difference) {
    return SB_PIECE(page, "%s (%s | %s)", difference->key, sb_shorten(page, difference, 0),
                    sb_shorten(page, difference, 1));
}

const char *sb_place_of(sb_page *page, const sb_finding *finding) {
    const char *place = sb_phase_names[finding->phase];
    if (finding->shard >= 0)
        place = SB_PIECE(page, "%s, shard %d", place, finding->shard);
    return finding->op ? SB_PIECE(page, "%s, %s (%s)", place, finding->where, finding->op) : place;
}

const char *sb_cause_of(sb_page *page, const sb_finding *finding) {
    const char *name = sb_cause_names[finding->cause];
    if (finding->confidence == SB_HIGH || finding->cause == SB_CAUSE_UNKNOWN)
        return name;
    return SB_PIECE(page, "%s (%s confidence)", name, sb_confidence_names[finding->confidence]);
}

static const char *describe_gap(sb_page *page, double gap) {
    return !isfinite(gap) ? "not comparable"
           : gap == 0     ? "equal"
           : gap < 0.001  ? SB_PIECE(page, "%.0e apart", gap)
                          : SB_PIECE(page, "%.*f%% apart", gap < 0.1, 100 * gap);
}

static const char *describe_growth(sb_page *page, const sb_verdict *verdict) {
    const sb_growth *growth = &verdict->growth, *widest = NULL;
    const char *gap = describe_gap(page, growth->last_gap);
    long long first = growth->one_percent_step, last = growth->last_step;
    const char *text = first < 0 ? SB_PIECE(page, "the losses stay within 1%%, and are %s at step %lld", gap, last)
                                 : SB_PIECE(page, "the losses are first 1%% apart at step %lld, and %s at step %lld",
                                            first, gap, last);
    if (growth->name)
        text = SB_PIECE(page, "by %s, %s", growth->name, text);
    for (const sb_growth *part = verdict->parts; part < verdict->parts + verdict->part_count; part++)
        widest = part->last_gap > (widest ? widest->last_gap : 0) ? part : widest;
    if (widest && verdict->part_count > 1)
        text = SB_PIECE(page, "%s; of their parts, %s ends furthest, %s", text, widest->name,
                        describe_gap(page, widest->last_gap));
    return growth->has_loss ? text : "";
}

static void write_root(sb_page *page, const sb_verdict *verdict) {
    const sb_finding *root = verdict->findings;
    if (sb_is_imported(&verdict->run[0]->header))
        sb_page_line(page, sb_logs_headline(page, verdict));
    else
        sb_page_line(page, SB_PIECE(page, "DIVERGED at step %lld of %lld, %s", (long long)root->step,
                                    (long long)sb_max(verdict->offset[0] + verdict->run[0]->steps,
                                                      verdict->offset[1] + verdict->run[1]->steps),
                                    sb_place_of(page, root)));
    sb_page_paragraph(page, "  ", root->observed);
    sb_page_paragraph(page, "  Cause    ", SB_PIECE(page, "%s: %s", sb_cause_of(page, root), root->reason));
    for (int64_t i = 0; i < root->evidence.count && i < MOST_EVIDENCE; i++) {
        const sb_difference *item = &root->evidence.items[i];
        sb_page_paragraph(page, i == 0 ? "  Evidence " : "           ",
                          SB_PIECE(page, "%s is %s in %s, %s in %s", item->key, sb_shorten(page, item, 0),
                                   verdict->run[0]->path, sb_shorten(page, item, 1), verdict->run[1]->path));
    }
    if (root->evidence.count > MOST_EVIDENCE)
        sb_page_paragraph(
            page, "           ",
            SB_PIECE(page, "and %lld more (see --json)", (long long)root->evidence.count - MOST_EVIDENCE));
    sb_page_paragraph(page, "  Growth   ", describe_growth(page, verdict));
    sb_page_paragraph(page, "  Noise    ", verdict->noise ? verdict->noise->summary : "");
    sb_page_paragraph(page, "  Fix      ", root->advice);
    if (root->capture)
        sb_page_paragraph(page, "  Detail   ",
                          SB_PIECE(page, "for the %s, repeat both runs as: %s", root->op ? "size" : "op and the size",
                                   root->capture));
}

static void write_later(sb_page *page, const sb_finding *finding) {
    const char *evidence = "";
    for (int64_t i = 0; i < finding->evidence.count && i < 2; i++)
        evidence = sb_page_join(page, evidence, ", ", in_brief(page, &finding->evidence.items[i]));
    sb_page_paragraph(page, "Also: ",
                      SB_PIECE(page, "from step %lld %s (%s)%s%s.", (long long)finding->step, finding->reason,
                               sb_cause_of(page, finding), *evidence ? ": " : "", evidence));
}

static void write_agreement(sb_page *page, const sb_verdict *verdict) {
    long long count = verdict->steps_compared, first = verdict->first_step;
    const char *steps = verdict->whole_runs ? SB_PIECE(page, "%lld step%s", count, count == 1 ? "" : "s")
                                            : SB_PIECE(page, "steps %lld to %lld", first, first + count - 1);
    if (verdict->outcome == SB_INCOMPLETE) {
        sb_page_line(
            page, count == 0 ? "INCOMPLETE: there is no step to compare"
                             : SB_PIECE(page, "INCOMPLETE: the runs agree over %s, which is as far as both go", steps));
        return;
    }
    sb_page_line(page, SB_PIECE(page, "IDENTICAL over %s", steps));
    const char *metrics = verdict->metrics_compared
                              ? SB_PIECE(page, ", and so are the %lld %s", (long long)verdict->metrics_compared,
                                         sb_is_pytorch(&verdict->run[0]->header) ? "results that both have" : "metrics")
                              : "";
    sb_page_paragraph(page, "  ",
                      SB_PIECE(page, "Every step's %s are the same bits%s.",
                               verdict->growth.has_loss ? "inputs, loss and weights" : "inputs and outputs", metrics));
    if (verdict->whole_runs)
        sb_page_paragraph(page, "  Digest   ", sb_digest_hex(&verdict->run[0]->digest).text);
}

static void write_other_differences(sb_page *page, const sb_verdict *verdict) {
    const char *list = "";
    long long count = 0;
    for (int64_t i = 0; i < verdict->differences.count; i++)
        if (!verdict->differences.items[i].is_evidence && count++ < MOST_DIFFERENCES)
            list = sb_page_join(page, list, ", ", in_brief(page, &verdict->differences.items[i]));
    if (count > MOST_DIFFERENCES)
        list = SB_PIECE(page, "%s and %lld more (see --json)", list, count - MOST_DIFFERENCES);
    bool harmless = verdict->outcome == SB_IDENTICAL && verdict->whole_runs;
    const char *label = harmless                          ? "Differences that changed no step: "
                        : verdict->outcome == SB_DIVERGED ? "Other differences: "
                                                          : "Differences: ";
    if (count > 0)
        sb_page_paragraph(page, label, SB_PIECE(page, "%s.", list));
}

void sb_verdict_page(const sb_verdict *verdict, sb_page *page) {
    if (verdict->outcome == SB_DIVERGED)
        write_root(page, verdict);
    else if (sb_is_imported(&verdict->run[0]->header))
        sb_page_line(page, sb_logs_headline(page, verdict));
    else
        write_agreement(page, verdict);
    for (int64_t i = 1; i < verdict->finding_count; i++)
        write_later(page, &verdict->findings[i]);
    for (int64_t i = 0; i < verdict->notes.count; i++)
        sb_page_paragraph(page, "Note: ", SB_PIECE(page, "%s.", verdict->notes.items[i]));
    for (int64_t i = 0; i < verdict->coverage.count; i++)
        sb_page_paragraph(page, "Coverage: ", SB_PIECE(page, "%s.", verdict->coverage.items[i]));
    write_other_differences(page, verdict);

    const char *same = "";
    for (int64_t i = 0; i < verdict->same.count; i++)
        same = sb_page_join(page, same, ", ", verdict->same.items[i]);
    if (*same && verdict->outcome == SB_DIVERGED)
        sb_page_paragraph(page, "Same in both: ", SB_PIECE(page, "%s.", same));
}

sb_status sb_verdict_text(const sb_verdict *verdict, sb_text *out) {
    sb_page page = {.out = out};
    sb_verdict_page(verdict, &page);
    return sb_page_finish(&page);
}
