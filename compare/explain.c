#include "compare/explain.h"

#include <math.h>

#include "base/numbers.h"
#include "base/text.h"
#include "compare/causes.h"
#include "compare/differences.h"
#include "compare/later.h"
#include "compare/machine.h"
#include "compare/sample_files.h"

// The first phase that the step's own hashes show to differ.
static sb_phase coarse_phase(const sb_step_record record[2]) {
    if (sb_part_differs(record, SB_PART_INPUTS))
        return SB_PHASE_DATA;
    if (sb_loss_differs(record) || sb_part_differs(record, SB_PART_BUFFERS))
        return SB_PHASE_FORWARD;
    return sb_part_differs(record, SB_PART_GRADIENTS) ? SB_PHASE_BACKWARD : SB_PHASE_OPTIMIZER;
}

static const char *capture_command(sb_verdict *verdict, const sb_scene *at) {
    long long step = at->step, steps = at->effect_step + 1;
    bool tunes = sb_equal(verdict->run[0]->header.mode, "fast") || sb_equal(verdict->run[1]->header.mode, "fast");
    return sb_arena_format(&verdict->arena, "samebits train CONFIG --steps %lld --detail ops:%lld:%lld%s", steps, step,
                           step + 1, tunes ? " --kernels-from ITS_OWN_RUN.db" : "");
}

static const char *describe_output(sb_verdict *verdict, const sb_root *root, double size) {
    sb_arena *arena = &verdict->arena;
    const sb_output_record *const *output = root->output;
    if (!output[0] || !output[1] ||
        (sb_equal(root->op[0]->place, root->op[1]->place) && !sb_equal(output[0]->name, output[1]->name)))
        return "The op has other outputs.";
    const char *name = sb_equal(output[0]->name, sb_root_op(root)->place)
                           ? "The output"
                           : sb_arena_format(arena, "The tensor '%s'", output[0]->name);
    if (!sb_equal(output[0]->shape, output[1]->shape))
        return sb_arena_format(arena, "%s is %s in one run and %s in the other.", name, output[0]->shape,
                               output[1]->shape);
    int64_t non_finite[2] = {output[0]->fingerprint.non_finite, output[1]->fingerprint.non_finite};
    if (non_finite[0] != non_finite[1])
        return sb_arena_format(arena, "%s has %lld NaNs or infinities in one run and %lld in the other.", name,
                               (long long)non_finite[0], (long long)non_finite[1]);
    return sb_arena_format(arena, "%s %s.", name, sb_describe_gap(arena, size));
}

// Says where the root is and what is seen there.
static sb_finding locate(sb_verdict *verdict, const sb_scene *at) {
    const sb_root *root = &at->root;
    const sb_op_record *op = sb_root_op(root);
    sb_finding finding = sb_finding_at(at->step, op->phase);
    finding.op = op->op;
    finding.where = op->place;
    for (int side = 0; side < 2; side++)
        if (root->op[side])
            finding.time[side] = (sb_op_time){true, at->step, .index = root->op[side] - at->trace[side].ops};
    finding.site.step = at->step;
    finding.site.place = root->op[1] ? root->op[1]->place : NULL;
    finding.site.op = op->op;
    if (op->stage == SB_STAGE_SHARD && at->summary[0].shards > 1)
        finding.shard = op->shard;
    if (!root->op[0] || !root->op[1]) {
        finding.observed = sb_arena_format(&verdict->arena, "Only %s has this op.", verdict->run[!root->op[0]]->path);
        return finding;
    }
    const sb_output_record *const *output = root->output;
    bool comparable = output[0] && output[1] && sb_equal(output[0]->shape, output[1]->shape);
    if (comparable && root->op[0]->sketched && root->op[1]->sketched) {
        if (output[0]->fingerprint.non_finite == output[1]->fingerprint.non_finite)
            finding.size = sb_sketch_distance(&output[0]->fingerprint.sketch, &output[1]->fingerprint.sketch);
    } else if (comparable) {
        finding.capture = capture_command(verdict, at);
    }
    finding.observed = describe_output(verdict, root, finding.size);
    return finding;
}

static void preface(sb_verdict *verdict, sb_finding *finding, const char *sentence) {
    finding->observed = sb_arena_format(&verdict->arena, "%s %s", sentence, finding->observed);
}

static void give_up(sb_finding *finding, const char *reason) {
    finding->cause = SB_CAUSE_UNKNOWN;
    finding->confidence = SB_LOW;
    finding->reason = reason;
    finding->advice = "run both again with --dump STEP:OP for this place, and compare the tensors";
}

static void blame_data(sb_verdict *verdict, const sb_scene *at, sb_finding *finding) {
    bool other_samples = sb_part_differs(at->record, SB_PART_SAMPLES);
    preface(verdict, finding,
            other_samples ? "The batch holds other samples." : "The batch holds the same sample numbers.");
    if (sb_blame_batch_size(verdict, at->record, finding) || sb_blame_samples(verdict, at->record, finding))
        return;
    if (sb_blame_content(verdict, finding))
        sb_cite_files_of_batch(verdict, at->record, finding);
    else if (!sb_blame_seed(verdict, finding))
        give_up(finding, "the data's digests, its settings and the seed are the same in both");
}

// Returns false if the rate and the settings are the same.
static bool blame_update(sb_verdict *verdict, const sb_scene *at, sb_finding *finding) {
    bool rate = sb_blame_rate(verdict, at->record, finding),
         settings = sb_blame_optimizer(verdict, at->record, finding);
    if (rate && settings && finding->cause == SB_CAUSE_HYPERPARAMETER) {
        finding->reason = "the learning rates and the optimizer's settings differ";
        finding->advice = "give both runs the same rate and optimizer settings";
    }
    if ((rate || settings) && !sb_part_differs(at->record, SB_PART_GRADIENTS))
        preface(verdict, finding, "The gradients are the same bits.");
    return rate || settings;
}

// Whether the op draws from a stream that has another name in the other run.
static bool is_renamed_draw(const sb_verdict *verdict, const sb_root *root) {
    return !sb_equal(root->op[0]->place, root->op[1]->place) &&
           sb_entries_find(&verdict->run[0]->header.seeds, root->op[0]->place);
}

// The runs have the same op here, with the same inputs, arguments and shape.
static void blame_same_op(sb_verdict *verdict, const sb_scene *at, sb_finding *finding) {
    const sb_root *root = &at->root;
    if (root->op[0]->phase == SB_PHASE_SETUP && sb_blame_seed(verdict, finding))
        return;
    if (is_renamed_draw(verdict, root)) {
        preface(verdict, finding,
                sb_arena_format(&verdict->arena, "In %s this is %s, and draws from that stream.", verdict->run[1]->path,
                                root->op[1]->place));
        if (sb_blame_layers(verdict, finding))
            finding->advice = "give both runs the same layers; a new layer with a name of its own renumbers no other";
        else if (!sb_blame_names(verdict, finding))
            give_up(finding, "the layer has two names, though the configs give it one");
        return;
    }
    preface(verdict, finding, "The inputs and arguments are the same bits.");
    sb_blame_machine_at_root(verdict, at, finding);
}

static bool is_loaded(const sb_root *root) {
    for (int side = 0; side < 2; side++)
        if (root->op[side] && root->op[side]->phase == SB_PHASE_SETUP && sb_equal(root->op[side]->op, "load"))
            return true;
    return false;
}

static bool has_other_gradients(const sb_root *root) {
    return sb_root_op(root)->phase >= SB_PHASE_BACKWARD &&
           (!root->output[0] || !root->output[1] || !sb_equal(root->output[0]->name, root->output[1]->name));
}

static void blame_op(sb_verdict *verdict, const sb_scene *at, sb_finding *finding) {
    const sb_root *root = &at->root;
    const sb_op_record *op = sb_root_op(root);
    if (op->phase == SB_PHASE_DATA) {
        blame_data(verdict, at, finding);
        return;
    }
    if ((is_loaded(root) && sb_blame_weights(verdict, finding)) ||
        (has_other_gradients(root) && sb_blame_frozen(verdict, finding)))
        return;
    if (op->phase == SB_PHASE_OPTIMIZER && blame_update(verdict, at, finding))
        return;

    bool same_op = root->op[0] && root->op[1] && sb_equal(root->op[0]->op, root->op[1]->op) && root->same_inputs;
    bool same_arguments = same_op && sb_equal(root->op[0]->arguments, root->op[1]->arguments);
    bool same_shape = root->output[0] && root->output[1] && sb_equal(root->output[0]->shape, root->output[1]->shape);
    if (same_arguments && same_shape)
        blame_same_op(verdict, at, finding);
    else if (same_op && op->phase != SB_PHASE_SETUP && sb_blame_arguments(verdict, op->place, finding))
        preface(verdict, finding, "The inputs are the same bits, and the arguments are not.");
    // A weight's shape follows from the layers before it, and from the shape of the images.
    else if (!sb_blame_model(verdict, finding) && (op->phase != SB_PHASE_SETUP || !sb_blame_content(verdict, finding)))
        give_up(finding, "the ops differ, though the configs describe the same model");
}

// With no op to point at, the phase is known, and the cause is whatever differs that can reach that phase.
static sb_finding blame_phase(sb_verdict *verdict, const sb_scene *at) {
    sb_finding finding = sb_finding_at(at->step, coarse_phase(at->record));
    finding.observed = at->has_ops ? "Both runs make the same tensors, in other places or another order."
                                   : "The ops of this step are not on record in both runs.";
    finding.capture = at->has_ops ? NULL : capture_command(verdict, at);
    if (finding.phase == SB_PHASE_DATA) {
        if (at->has_ops) // as when boxes come in another order
            finding.observed = "No tensor that only one run has reaches the end of the step.";
        blame_data(verdict, at, &finding);
    } else if (finding.phase == SB_PHASE_OPTIMIZER) {
        if (!blame_update(verdict, at, &finding) && !sb_blame_config_of_model(verdict, &finding))
            give_up(&finding, "the gradients and the optimizer's settings are the same in both");
    } else if (sb_blame_shards(verdict, &finding)) {
        finding.confidence = SB_MEDIUM;
    } else if (!sb_blame_config_of_model(verdict, &finding) &&
               (sb_loss_differs(at->record) || !sb_blame_config_of_frozen(verdict, &finding))) {
        if (at->has_ops)
            give_up(&finding, "the step's own hashes differ, though those of its ops do not");
        else
            sb_blame_machine_in_phase(verdict, at, &finding);
    }
    return finding;
}

// Shards of other sizes have no tensor in common, so there is no first op among theirs.
static bool blame_sharding(sb_verdict *verdict, const sb_scene *at, sb_finding *finding) {
    const sb_op_record *op = sb_root_op(&at->root);
    if (!at->has_ops || at->summary[0].shards == at->summary[1].shards || (op && op->stage < SB_STAGE_SHARD))
        return false;
    sb_phase phase = coarse_phase(at->record);
    *finding = sb_finding_at(at->step, phase == SB_PHASE_FORWARD ? phase : SB_PHASE_REDUCE);
    for (int side = 0; side < 2 && phase == SB_PHASE_FORWARD; side++) {
        sb_op_time *time = &finding->time[side];
        *time = (sb_op_time){true, at->step, .is_ahead = true};
        while (time->index < at->trace[side].op_count && at->trace[side].ops[time->index].stage < SB_STAGE_SHARD)
            time->index++;
    }
    finding->op = "shard";
    finding->where = "batch";
    finding->observed = "The batch and the weights are the same bits.";
    return sb_blame_shards(verdict, finding);
}

// A frozen weight is in the run digest even if it reaches no loss, and then no op that reads it makes a root.
static bool blame_idle_weight(sb_verdict *verdict, const sb_scene *at, sb_finding *finding) {
    const sb_trace *trace = at->trace;
    for (int64_t i = 0; i < trace[0].op_count && i < trace[1].op_count; i++) {
        const sb_op_record *a = &trace[0].ops[i], *b = &trace[1].ops[i];
        if (a->phase != SB_PHASE_SETUP || !sb_equal(a->place, b->place) || a->output_count != 1 || b->output_count != 1)
            break;
        sb_scene there = *at;
        there.root = (sb_root){{a, b}, {&trace[0].outputs[a->first_output], &trace[1].outputs[b->first_output]}};
        if (!is_loaded(&there.root) || there.root.output[0]->fingerprint.hash == there.root.output[1]->fingerprint.hash)
            continue;
        *finding = locate(verdict, &there);
        return sb_blame_weights(verdict, finding);
    }
    return false;
}

static sb_finding explain_root(sb_verdict *verdict, const sb_scene *at) {
    sb_finding finding;
    if (blame_sharding(verdict, at, &finding))
        return finding;
    if (!sb_root_op(&at->root))
        return blame_idle_weight(verdict, at, &finding) ? finding : blame_phase(verdict, at);
    finding = locate(verdict, at);
    blame_op(verdict, at, &finding);
    return finding;
}

sb_status sb_explain_divergence(sb_verdict *verdict, const sb_alignment *alignment) {
    sb_scene at;
    SB_TRY(sb_read_scene(verdict, alignment->first_state, false, &at));
    at.effect_step = alignment->first_effect;
    SB_TRY(sb_add_finding(verdict, explain_root(verdict, &at)));
    return verdict->root_only ? SB_OK : sb_find_later_causes(verdict, alignment, &at);
}

sb_status sb_explain_metric(sb_verdict *verdict, const sb_alignment *alignment) {
    const sb_metric_record *const *metric = alignment->metric;
    sb_finding finding = sb_finding_at(metric[0]->step, SB_PHASE_EVALUATION);
    finding.op = "evaluate";
    finding.where = metric[0]->name;
    finding.size = fabs(metric[0]->value - metric[1]->value) / fabs(metric[0]->value);
    finding.observed = "The weights and the test data are the same bits, and the metric is not.";
    if (!sb_blame_config_of_model(verdict, &finding))
        sb_blame_machine_in_phase(verdict, NULL, &finding);
    sb_cite_values(verdict, &finding, metric[0]->name,
                   sb_arena_copy(&verdict->arena, sb_format_real(metric[0]->value).text),
                   sb_arena_copy(&verdict->arena, sb_format_real(metric[1]->value).text));
    return sb_add_finding(verdict, finding);
}

sb_status sb_explain_hidden(sb_verdict *verdict, int64_t step) {
    sb_scene at;
    SB_TRY(sb_read_scene(verdict, step, true, &at));
    sb_arena *arena = &verdict->arena;
    const sb_op_record *op = sb_root_op(&at.root);
    const char *what =
        op ? sb_arena_format(arena, "an output of %s (%s, %s)", op->place, op->op, sb_phase_names[op->phase])
        : sb_part_differs(at.record, SB_PART_GRADIENTS) ? "the gradient"
        : sb_part_differs(at.record, SB_PART_OPTIMIZER) ? "the optimizer's state"
                                                        : "a tensor";
    sb_lines_add(arena, &verdict->notes,
                 sb_arena_format(arena, "at step %lld %s differs, without reaching that step's loss or weights",
                                 (long long)step, what));
    return sb_arena_status(arena);
}
