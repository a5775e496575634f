#include "base/json.h"
#include "compare/logs/words.h"
#include "compare/noise.h"
#include "compare/report.h"
#include "compare/verdict_parts.h"

static json_t *evidence_json(const sb_difference *item) {
    return json_pack("{s:o, s:o, s:o}", "key", sb_json_text(item->key), "a", sb_json_text(item->value[0]), "b",
                     sb_json_text(item->value[1]));
}

static json_t *step_or_null(int64_t step) {
    return step < 0 ? json_null() : json_integer(step);
}

json_t *sb_finding_json(const sb_finding *finding) {
    json_t *evidence = json_array();
    for (int64_t i = 0; i < finding->evidence.count; i++)
        evidence = sb_json_append(evidence, evidence_json(&finding->evidence.items[i]));
    json_t *object = json_object();
    object = sb_json_set(object, "step", json_integer(finding->step));
    object = sb_json_set(object, "phase", json_string(sb_phase_names[finding->phase]));
    object = sb_json_set(object, "shard", step_or_null(finding->shard));
    object = sb_json_set(object, "op", sb_json_text(finding->op));
    object = sb_json_set(object, "where", sb_json_text(finding->where));
    object = sb_json_set(object, "cause", json_string(sb_cause_names[finding->cause]));
    object = sb_json_set(object, "reason", sb_json_text(finding->reason));
    object = sb_json_set(object, "size", sb_json_real(finding->size));
    object = sb_json_set(object, "evidence", evidence);
    object = sb_json_set(object, "confidence", json_string(sb_confidence_names[finding->confidence]));
    object = sb_json_set(object, "advice", sb_json_text(finding->advice));
    return sb_json_set(object, "capture", sb_json_text(finding->capture));
}

json_t *sb_lines_json(const sb_lines *lines) {
    json_t *array = json_array();
    for (int64_t i = 0; i < lines->count; i++)
        array = sb_json_append(array, sb_json_text(lines->items[i]));
    return array;
}

static json_t *gap_json(const sb_growth *growth) {
    return json_pack("{s:o, s:I, s:o}", "one_percent_step", step_or_null(growth->one_percent_step), "last_step",
                     (json_int_t)growth->last_step, "last_gap", sb_json_real(growth->last_gap));
}

json_t *sb_growth_json(const sb_verdict *verdict) {
    if (verdict->outcome != SB_DIVERGED || !verdict->growth.has_loss)
        return json_null();
    json_t *parts = json_object();
    for (int64_t i = 0; i < verdict->part_count; i++)
        parts = sb_json_set(parts, verdict->parts[i].name, gap_json(&verdict->parts[i]));
    return sb_json_set(gap_json(&verdict->growth), "parts", parts);
}

json_t *sb_noise_json(const sb_noise *noise) {
    static const char *const places[] = {
        [SB_INSIDE] = "inside", [SB_OUTSIDE] = "outside", [SB_UNDECIDED] = "undecided"};
    if (!noise)
        return json_null();
    bool has_place = noise->place != SB_UNDECIDED;
    return json_pack(
        "{s:s, s:b, s:o, s:o, s:o, s:o, s:o}", "result", places[noise->place], "passes", noise->excuses, "step",
        step_or_null(has_place ? noise->step : -1), "name", sb_json_text(has_place ? noise->name : NULL), "gap",
        has_place ? sb_json_real(noise->gap) : json_null(), "allowed",
        has_place ? sb_json_real(noise->allowed_gap) : json_null(), "summary", sb_json_text(noise->summary));
}

json_t *sb_run_outline_json(const sb_run *run) {
    return json_pack("{s:o, s:s, s:I, s:s?}", "path", sb_json_text(run->path), "status",
                     sb_run_state_names[run->ending.state], "steps", (json_int_t)sb_run_length(run), "run_digest",
                     sb_is_imported(&run->header) ? NULL : sb_digest_hex(&run->digest).text);
}

sb_status sb_verdict_json(const sb_verdict *verdict, sb_text *out) {
    json_t *findings = json_array(), *differences = json_array();
    for (int64_t i = 0; i < verdict->finding_count; i++)
        findings = sb_json_append(findings, sb_finding_json(&verdict->findings[i]));
    for (int64_t i = 0; i < verdict->differences.count; i++) {
        const sb_difference *item = &verdict->differences.items[i];
        if (!item->is_evidence)
            differences =
                sb_json_append(differences, sb_json_set(evidence_json(item), "section", json_string(item->section)));
    }
    json_t *object = json_object();
    object = sb_json_set(object, "verdict", json_string(sb_outcome_names[verdict->outcome]));
    object = sb_json_set(object, "steps_compared", json_integer(verdict->steps_compared));
    if (sb_is_imported(&verdict->run[0]->header))
        object = sb_json_set(object, "step_unit", sb_json_text(sb_logs_unit(verdict)));
    object = sb_json_set(object, "findings", findings);
    object = sb_json_set(object, "growth", sb_growth_json(verdict));
    object = sb_json_set(object, "noise", sb_noise_json(verdict->noise));
    object = sb_json_set(object, "notes", sb_lines_json(&verdict->notes));
    object = sb_json_set(object, "differences", differences);
    object = sb_json_set(object, "coverage", sb_lines_json(&verdict->coverage));
    object =
        sb_json_set(object, "runs",
                    json_pack("[o, o]", sb_run_outline_json(verdict->run[0]), sb_run_outline_json(verdict->run[1])));
    SB_TRY(sb_json_write(object, JSON_INDENT(2), out));
    sb_text_append(out, "\n", 1);
    return sb_text_status(out);
}
