// Behind a first root every tensor differs, so a further cause can show only in what rounding cannot touch: settings,
// samples, draws and the program's structure. Even those differ as a consequence where a program steers by its tensors.
#include <math.h>

#include "base/integers.h"
#include "compare/align.h"
#include "compare/pytorch/blame.h"
#include "compare/pytorch/explain.h"

typedef enum { MODE, FORMAT, OPTIMIZER, FROZEN, RATE, DRAWS, SAMPLES, KIND_COUNT } kind;
enum { MOST_SAMPLE_SEARCHES = 16 }; // each reads all the samples of both runs

typedef struct {
    const sb_pair *pair;
    const sb_finding *root;
    bool done[KIND_COUNT];
    bool stream_differs;
    int sample_searches;
    struct {
        sb_text settings;
        double lr;
    } checked[2];          // in the last step whose settings were looked into
    sb_finding extra_draw; // it waits for a step that draws
} search;

static bool has_cause(const sb_verdict *verdict, sb_cause cause) {
    for (int64_t i = 0; i < verdict->finding_count; i++)
        if (verdict->findings[i].cause == cause)
            return true;
    return false;
}

// A later finding must rest on something new; else it is the same cause, seen again.
static sb_status add_if_new(const search *self, sb_finding finding) {
    const sb_verdict *verdict = self->pair->verdict;
    SB_TRY(sb_blame_resume(self->pair, &finding));
    if ((finding.evidence.count > 0 && sb_is_cited(verdict, finding.evidence.items->key)) ||
        (finding.cause == SB_CAUSE_RESUME && has_cause(verdict, SB_CAUSE_RESUME)) ||
        (finding.cause == SB_CAUSE_PRECISION && has_cause(verdict, SB_CAUSE_PRECISION)) ||
        (finding.cause == self->root->cause && finding.step == self->root->step && finding.phase == self->root->phase))
        return SB_OK;
    return sb_add_finding(self->pair->verdict, finding);
}

static sb_finding finding_in(int64_t step, sb_phase phase, const char *where) {
    sb_finding finding = sb_finding_at(step, phase);
    finding.where = where;
    return finding;
}

// At the first op that it casts for.
static sb_status place_autocast(const sb_pair *pair, sb_finding *finding) {
    sb_flow flow;
    SB_TRY(
        sb_flow_read(pair, sb_equal(finding->evidence.items->value[0], "none"), finding->step, 0, pair->arena, &flow));
    for (const sb_flow_op *node = flow.nodes; node < flow.nodes + flow.node_count && !finding->op; node++) {
        if (sb_has_word(node->record->arguments, "autocast") && node->output_count > 0 &&
            strstr(node->outputs->shape, "float16")) {
            finding->op = node->op;
            finding->where = sb_where(pair, node);
        }
    }
    return SB_OK;
}

// Which parameters get a gradient can follow the data, as among experts, so the counts must last to the end.
static sb_status check_frozen(search *self, const sb_step_record record[2]) {
    const sb_pair *pair = self->pair;
    sb_finding finding = finding_in(record->step, SB_PHASE_BACKWARD, "the trained parameters");
    if (self->done[FROZEN] || !sb_cite_word(pair, &finding, "parameters", record[0].settings, record[1].settings))
        return SB_OK;
    self->done[FROZEN] = true;
    sb_step_record last[2];
    SB_TRY(sb_pair_read_step(pair, pair->end - 1, pair->arena, last));
    for (int side = 0; side < 2; side++)
        if (sb_cite_word(pair, &(sb_finding){0}, "parameters", record[side].settings, last[side].settings))
            return SB_OK;
    finding.confidence = SB_MEDIUM;
    sb_conclude(&finding, SB_CAUSE_PROGRAM, "the runs train other numbers of parameters",
                "freeze the same layers in both runs");
    return self->root->cause == SB_CAUSE_PROGRAM ? SB_OK : add_if_new(self, finding);
}

static bool follows_loss(const sb_step_record record[2]) {
    return strstr(record[0].settings, "Plateau") && strstr(record[1].settings, "Plateau");
}

// Settings that differ mostly do so in every step, and looking into them takes time and memory.
static bool are_news(search *self, const sb_step_record record[2]) {
    bool news = false;
    for (int side = 0; side < 2; side++) {
        sb_text *settings = &self->checked[side].settings;
        news |= !self->done[OPTIMIZER] && !self->done[RATE] && self->checked[side].lr != record[side].lr;
        self->checked[side].lr = record[side].lr;
        if (sb_equal(sb_text_string(settings), record[side].settings))
            continue;
        news = true;
        sb_text_clear(settings);
        sb_text_format(settings, "%s", record[side].settings);
    }
    return news;
}

static sb_status check_settings(search *self, const sb_step_record record[2]) {
    const sb_pair *pair = self->pair;
    if ((sb_equal(record[0].settings, record[1].settings) && record[0].lr == record[1].lr) || !are_news(self, record))
        return SB_OK;
    sb_finding finding = finding_in(record->step, SB_PHASE_FORWARD, "the model");
    if (!self->done[MODE] && (self->done[MODE] = sb_blame_mode(pair, record, &finding))) {
        finding.where = finding.evidence.items->value[sb_equal(finding.evidence.items->value[0], "none")];
        SB_TRY(add_if_new(self, finding));
    }
    finding = finding_in(record->step, SB_PHASE_FORWARD, "the model");
    if (!self->done[FORMAT] && (self->done[FORMAT] = sb_blame_number_format(pair, record, &finding))) {
        SB_TRY(place_autocast(pair, &finding));
        SB_TRY(add_if_new(self, finding));
    }
    finding = finding_in(record->step, SB_PHASE_OPTIMIZER, "the optimizer");
    if (!self->done[OPTIMIZER] && (self->done[OPTIMIZER] = sb_blame_optimizer_kind(pair, record, &finding)))
        SB_TRY(add_if_new(self, finding));
    SB_TRY(check_frozen(self, record));
    finding = finding_in(record->step, SB_PHASE_OPTIMIZER, "the optimizer");
    if (self->done[OPTIMIZER] || self->done[RATE] || !sb_blame_optimizer_settings(pair, record, &finding))
        return SB_OK;

    // A schedule's last bit may differ between machines, and an adaptive rate follows the rounding.
    bool is_rate = sb_equal(finding.evidence.items->key, "lr"), has_reason = finding.evidence.count > 1;
    if (is_rate && !has_reason && fabs(record[0].lr - record[1].lr) < 1e-4 * fabs(record[0].lr))
        return SB_OK;
    self->done[RATE] = true;
    if (is_rate && !has_reason && follows_loss(record)) {
        sb_lines_add(pair->arena, &pair->verdict->notes,
                     SB_SAY(pair, "the learning rates differ from step %lld, as ReduceLROnPlateau follows the losses",
                            (long long)record->step));
        return SB_OK;
    }
    finding.confidence = is_rate && !has_reason && record->step > self->root->step ? SB_MEDIUM : SB_HIGH;
    return add_if_new(self, finding);
}

static bool draws(const sb_flow_op *node) {
    return node->input_count > 0 && node->output_count > 0 && node->outputs[node->output_count - 1].is_generator &&
           sb_starts_with(node->outputs[node->output_count - 1].shape, SB_SHAPE_GENERATOR "torch");
}

static bool has_draw_like(const sb_flow *flow, const sb_flow_op *node) {
    for (const sb_flow_op *other = flow->nodes; other < flow->nodes + flow->node_count; other++)
        if (sb_equal(other->op, node->op) && sb_equal(other->record->source, node->record->source) && draws(other))
            return true;
    return false;
}

// A line that draws in one run only, and for nothing that training uses. Other counts or sizes of draws at the same
// lines can follow from the tensors, as in a detector's sampling of boxes.
static sb_status find_extra_draw(search *self, int64_t step) {
    const sb_pair *pair = self->pair;
    sb_flow flow[2];
    for (int side = 0; side < 2; side++)
        SB_TRY(sb_flow_read(pair, side, step, 0, pair->arena, &flow[side]));
    for (int side = 0; side < 2 && flow[!side].node_count > 0; side++) {
        for (const sb_flow_op *node = flow[side].nodes; node < flow[side].nodes + flow[side].node_count; node++) {
            if (!draws(node) || node->feeds & SB_FEEDS_DIGEST || has_draw_like(&flow[!side], node))
                continue;
            const char *said[2] = {0};
            said[side] = SB_SAY(pair, "%s, %s", node->op, sb_where(pair, node));
            self->extra_draw = finding_in(step, node->record->phase, sb_where(pair, node));
            self->extra_draw.op = node->op;
            sb_cite_values(pair->verdict, &self->extra_draw, "first extra draw from torch", said[0], said[1]);
            sb_conclude(&self->extra_draw, SB_CAUSE_RNG_STREAM,
                        SB_SAY(pair, "an extra draw in %s shifts torch's generator", pair->run[side]->path),
                        "give the extra draws a generator of their own");
            // It counts only if training draws after it.
            for (const sb_flow_op *later = node + 1; later < flow[side].nodes + flow[side].node_count; later++)
                self->done[DRAWS] |= draws(later) && (later->feeds & SB_FEEDS_DIGEST);
            return self->done[DRAWS] ? add_if_new(self, self->extra_draw) : SB_OK;
        }
    }
    return SB_OK;
}

static const sb_flow_op *first_op(const sb_flow *flow, const char *op) {
    for (const sb_flow_op *node = flow->nodes; node < flow->nodes + flow->node_count; node++)
        if (sb_is_op(node, op) &&
            (sb_equal(op, SB_OP_SEED) ? sb_starts_with(node->place, "torch") : node->feeds & SB_FEEDS_DIGEST))
            return node;
    return NULL;
}

// The step's first such op in each run, as if the runs parted there.
static sb_status meet_at(const sb_pair *pair, int64_t step, const char *op, sb_parting *at) {
    *at = (sb_parting){0};
    for (int side = 0; side < 2; side++) {
        SB_TRY(sb_flow_read(pair, side, step, 0, pair->arena, &at->flow[side]));
        at->node[side] = first_op(&at->flow[side], op);
    }
    at->is_match = at->node[0] && at->node[1];
    return SB_OK;
}

static sb_status find_reseeding(search *self, int64_t step) {
    const sb_pair *pair = self->pair;
    sb_parting at;
    SB_TRY(meet_at(pair, step, SB_OP_SEED, &at));
    sb_finding finding = finding_in(step, SB_PHASE_DATA, "");
    if (!at.flow[0].node_count || !at.flow[1].node_count ||
        !sb_cite_word(pair, &finding, "seed", sb_arguments_of(at.node[0]), sb_arguments_of(at.node[1])))
        return SB_OK;
    finding.where = sb_where(pair, sb_parting_node(&at));
    sb_conclude(&finding, SB_CAUSE_SEED, "torch's generator is seeded differently",
                "seed it alike, and at the same points");
    self->done[DRAWS] = true;
    return add_if_new(self, finding);
}

static sb_status check_draws(search *self, const sb_step_record record[2]) {
    if (self->stream_differs || !sb_part_differs(record, SB_PART_GENERATOR))
        return SB_OK;
    self->stream_differs = true;
    if (!self->done[DRAWS])
        SB_TRY(find_reseeding(self, record->step));
    return self->done[DRAWS] ? SB_OK : find_extra_draw(self, record->step);
}

// Whether a model has run without gradients so far: its outputs may have gone into the data, as pseudo-labels or as an
// agent's experience.
static sb_status may_feed_itself(const sb_pair *pair, int64_t last, bool *may) {
    *may = false;
    for (int64_t step = pair->first; step <= last && !*may; step++) {
        sb_arena arena = {0};
        sb_results results = {0};
        sb_status status = sb_run_read_results(pair->run[0], step - pair->offset[0], &arena, &results);
        sb_arena_release(&arena);
        SB_TRY(status);
        *may = results.count > 0;
    }
    return SB_OK;
}

static sb_status blame_samples(search *self, const sb_step_record record[2], const sb_sample_gap *gap, bool is_order,
                               sb_finding *finding) {
    const sb_pair *pair = self->pair;
    sb_parting at;
    SB_TRY(meet_at(pair, record->step, gap->other_names ? SB_OP_SAMPLER : SB_OP_BATCH, &at));
    if (at.is_match)
        return sb_blame_data(pair, &at, record->step, finding);
    if (self->stream_differs)
        finding->cause = SB_CAUSE_RNG_STREAM;
    else if (record->step == 0 && (sb_blame_seed_list(pair, false, finding) || sb_blame_seed_list(pair, true, finding)))
        finding->confidence = SB_MEDIUM;
    else if (record->step > 0 || !sb_blame_sample_count(pair, record[0].sample_count, record[1].sample_count, finding))
        (is_order ? sb_blame_order : sb_blame_sample_values)(pair, gap, finding);
    return SB_OK;
}

// The hash of the inputs leaves out labels that go straight to the loss.
static sb_status have_other_samples(const sb_pair *pair, const sb_step_record record[2], sb_arena *arena,
                                    bool *differ) {
    sb_sample_list list[2];
    for (int side = 0; side < 2; side++)
        SB_TRY(sb_run_read_samples(pair->run[side], record->step - pair->offset[side], -1, arena, &list[side]));
    *differ = list[0].count == 0 || list[1].count == 0
                  ? sb_part_differs(record, SB_PART_INPUTS) && sb_part_differs(record, SB_PART_SAMPLES)
                  : list[0].count != list[1].count ||
                        memcmp(list[0].hashes, list[1].hashes, (size_t)list[0].count * sizeof(uint64_t)) != 0;
    return SB_OK;
}

static sb_status check_samples(search *self, const sb_step_record record[2], sb_arena *arena) {
    const sb_pair *pair = self->pair;
    bool differ = false;
    if (!self->done[SAMPLES])
        SB_TRY(have_other_samples(pair, record, arena, &differ));
    if (!differ || (self->sample_searches >= MOST_SAMPLE_SEARCHES && !sb_part_differs(record, SB_PART_SAMPLES)))
        return SB_OK;
    self->sample_searches++;
    sb_sample_gap gap;
    SB_TRY(sb_compare_samples(pair, record->step, -1, &gap));
    bool other_names =
        record[0].hash[SB_PART_SAMPLES] && record[1].hash[SB_PART_SAMPLES] && sb_part_differs(record, SB_PART_SAMPLES);
    bool is_order = other_names || gap.are_elsewhere;
    // Rows with no name may have been through ops that round, unless most of them are still the same.
    bool is_content = gap.differing > 0 && (gap.same_names || 2 * gap.differing <= gap.list[0].count);
    if (!is_order && (!is_content || self->root->cause == SB_CAUSE_DATA_CONTENT))
        return SB_OK;
    self->done[SAMPLES] = true;
    sb_finding finding = finding_in(record->step, SB_PHASE_DATA, "the input batch");
    if (gap.differing == 0 && gap.list[0].count != gap.list[1].count) // one step only goes on for longer
        return self->root->cause != SB_CAUSE_HYPERPARAMETER && self->root->cause != SB_CAUSE_PROGRAM &&
                       sb_blame_sample_count(pair, gap.list[0].count, gap.list[1].count, &finding)
                   ? add_if_new(self, finding)
                   : SB_OK;
    SB_TRY(blame_samples(self, record, &gap, is_order, &finding));
    bool by_chance = finding.cause == SB_CAUSE_RNG_STREAM || finding.cause == SB_CAUSE_SEED;
    if (by_chance && self->stream_differs && !strstr(finding.reason, "numpy") &&
        !strstr(finding.reason, "generator random")) {
        // What shifted torch's generator has been judged already.
        self->extra_draw.step = record->step;
        return sb_is_explained(&self->extra_draw) && !self->done[DRAWS] ? add_if_new(self, self->extra_draw) : SB_OK;
    }
    bool may_follow = false;
    if (finding.cause == SB_CAUSE_DATA_CONTENT || (!gap.same_names && !gap.other_names))
        SB_TRY(may_feed_itself(pair, record->step, &may_follow));
    if (!may_follow)
        return add_if_new(self, finding);
    sb_lines_add(pair->arena, &pair->verdict->notes,
                 SB_SAY(pair,
                        "from step %lld %s; that is a further cause unless the data is made from the model's outputs",
                        (long long)record->step, finding.reason));
    return SB_OK;
}

static sb_status check_step(search *self, int64_t step, sb_arena *arena) {
    sb_step_record record[2];
    SB_TRY(sb_pair_read_step(self->pair, step, arena, record));
    SB_TRY(check_settings(self, record));
    SB_TRY(check_draws(self, record));
    return check_samples(self, record, arena);
}

static bool has_finding_at(const sb_verdict *verdict, const sb_finding *like) {
    for (int64_t i = 0; i < verdict->finding_count; i++)
        if (verdict->findings[i].step == like->step && verdict->findings[i].cause != SB_CAUSE_KERNEL &&
            verdict->findings[i].cause != SB_CAUSE_RACE && verdict->findings[i].cause != SB_CAUSE_SEED)
            return true;
    return false;
}

sb_status sb_look_behind(const sb_pair *pair, const sb_finding *root) {
    search self = {pair, root, .extra_draw = sb_finding_at(0, SB_PHASE_DATA)};
    sb_cause cause = root->cause;
    sb_finding ranks = finding_in(pair->first, SB_PHASE_DATA, "the process group");
    bool other_ranks = sb_blame_ranks(pair, &ranks);
    if (other_ranks)
        SB_TRY(add_if_new(&self, ranks));
    bool by_chance = cause == SB_CAUSE_SEED || cause == SB_CAUSE_RNG_STREAM || cause == SB_CAUSE_RESUME;
    bool at_data = root->phase == SB_PHASE_DATA && cause != SB_CAUSE_DATA_CONTENT && cause != SB_CAUSE_KERNEL;
    self.done[DRAWS] = by_chance || other_ranks || cause == SB_CAUSE_PROGRAM || at_data;
    self.done[SAMPLES] =
        other_ranks || at_data || cause == SB_CAUSE_DATA_ORDER || (by_chance && root->phase != SB_PHASE_SETUP);

    sb_status status = SB_OK;
    for (int64_t step = sb_max(root->step, pair->first); step < pair->end && status == SB_OK; step++) {
        sb_arena arena = {0};
        status = check_step(&self, step, &arena);
        sb_arena_release(&arena);
    }
    for (int side = 0; side < 2; side++)
        sb_text_release(&self.checked[side].settings);
    SB_TRY(status);
    sb_finding drift;
    SB_TRY(sb_find_drift(pair, root, &drift));
    return sb_is_explained(&drift) && !other_ranks && !has_finding_at(pair->verdict, &drift) ? add_if_new(&self, drift)
                                                                                             : SB_OK;
}
