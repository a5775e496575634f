#include "compare/later.h"

#include "base/integers.h"
#include "base/text.h"
#include "compare/causes.h"
#include "compare/machine.h"

// A later finding must rest on something new; else it is the same cause, seen again.
static sb_status add_if_new(sb_verdict *verdict, sb_finding finding) {
    const sb_finding *root = verdict->findings;
    // What differed before the root changed no bit. Only an optimizer's setting may take a step to show.
    int64_t shows_by = finding.step + (finding.phase == SB_PHASE_OPTIMIZER);
    if (shows_by < root->step || (shows_by == root->step && finding.phase < root->phase))
        return SB_OK;
    finding.step = sb_max(finding.step, root->step);
    for (int64_t i = 0; i < finding.evidence.count; i++)
        if (!sb_is_cited(verdict, finding.evidence.items[i].key))
            return sb_add_finding(verdict, finding);
    return SB_OK;
}

static const sb_op_record *next_effective_layer(const sb_trace *trace, int64_t *index) {
    while (*index < trace->op_count) {
        const sb_op_record *op = &trace->ops[(*index)++];
        if (op->phase == SB_PHASE_FORWARD && op->shard == 0 && !sb_changes_nothing(trace, op))
            return op;
    }
    return NULL;
}

static sb_status find_other_layers(sb_verdict *verdict, const sb_scene *at) {
    if (!at->has_ops) {
        sb_finding layers = sb_finding_at(0, SB_PHASE_FORWARD), frozen = layers;
        if (sb_blame_config_of_model(verdict, &layers))
            SB_TRY(add_if_new(verdict, layers));
        return sb_blame_config_of_frozen(verdict, &frozen) ? add_if_new(verdict, frozen) : SB_OK;
    }
    for (int64_t index[2] = {0, 0};;) {
        const sb_op_record *a = next_effective_layer(&at->trace[0], &index[0]),
                           *b = next_effective_layer(&at->trace[1], &index[1]);
        if (!a && !b)
            break;
        bool same_op = a && b && sb_equal(a->op, b->op);
        if (same_op && sb_equal(a->arguments, b->arguments))
            continue;
        sb_finding finding = sb_finding_at(at->step, SB_PHASE_FORWARD);
        if (same_op) { // else either run may be the one with the extra op
            finding.op = a->op;
            finding.where = a->place;
        }
        if (same_op ? sb_blame_arguments(verdict, a->place, &finding) : sb_blame_layers(verdict, &finding))
            SB_TRY(add_if_new(verdict, finding));
        if (!same_op)
            break;
    }
    return SB_OK;
}

typedef bool step_blame(sb_verdict *verdict, const sb_step_record record[2], sb_finding *finding);

static sb_status find_at_step(sb_verdict *verdict, int64_t step, sb_phase phase, step_blame *blame) {
    if (step < 0)
        return SB_OK;
    sb_step_record record[2];
    SB_TRY(sb_read_steps(verdict->run, step, &verdict->arena, record));
    sb_finding finding = sb_finding_at(step, phase);
    return blame(verdict, record, &finding) ? add_if_new(verdict, finding) : SB_OK;
}

static sb_status find_tf32(sb_verdict *verdict, const sb_scene *at) {
    int64_t before = verdict->finding_count;
    for (sb_phase phase = SB_PHASE_FORWARD; phase <= SB_PHASE_BACKWARD; phase++)
        if (verdict->findings[0].cause != SB_CAUSE_PRECISION && verdict->finding_count == before)
            SB_TRY(find_at_step(verdict, at->step, phase, sb_blame_tf32));
    return SB_OK;
}

sb_status sb_find_later_causes(sb_verdict *verdict, const sb_alignment *alignment, const sb_scene *at) {
    sb_finding seed = sb_finding_at(0, SB_PHASE_SETUP), shards = sb_finding_at(0, SB_PHASE_FORWARD);
    if (sb_blame_seed(verdict, &seed))
        SB_TRY(add_if_new(verdict, seed));
    SB_TRY(find_at_step(verdict, alignment->first_count, SB_PHASE_DATA, sb_blame_batch_size));
    SB_TRY(find_at_step(verdict, alignment->first_samples, SB_PHASE_DATA, sb_blame_samples));

    // Once the batches hold other samples, their hashes no longer show when other values first came in.
    bool seen = alignment->first_content >= 0;
    sb_finding content = sb_finding_at(seen ? alignment->first_content : alignment->first_samples, SB_PHASE_DATA);
    content.confidence = seen ? SB_HIGH : SB_MEDIUM;
    if (content.step >= 0 && sb_blame_content(verdict, &content))
        SB_TRY(add_if_new(verdict, content));

    if (sb_blame_shards(verdict, &shards))
        SB_TRY(add_if_new(verdict, shards));
    SB_TRY(find_other_layers(verdict, at));
    SB_TRY(find_tf32(verdict, at));
    SB_TRY(find_at_step(verdict, alignment->first_lr, SB_PHASE_OPTIMIZER, sb_blame_rate));
    SB_TRY(find_at_step(verdict, alignment->first_schedule, SB_PHASE_OPTIMIZER, sb_blame_rate));
    return find_at_step(verdict, alignment->first_settings, SB_PHASE_OPTIMIZER, sb_blame_optimizer);
}
