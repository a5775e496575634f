// What can be told from the few hashes and settings that every step keeps.
#include <math.h>

#include "compare/align.h"
#include "compare/pytorch/blame.h"
#include "compare/pytorch/explain.h"

static bool blame_generator(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding) {
    if (!sb_part_differs(record, SB_PART_GENERATOR))
        return false;
    if (record->step == 0 && sb_blame_seed_list(pair, false, finding))
        return true;
    sb_cite_values(pair->verdict, finding, "generator state of torch",
                   sb_say_hash(pair, record[0].hash[SB_PART_GENERATOR]),
                   sb_say_hash(pair, record[1].hash[SB_PART_GENERATOR]));
    return sb_conclude(finding, SB_CAUSE_RNG_STREAM,
                       "torch's generator is in another state, although the seed is the same",
                       "make the same draws in both runs");
}

static bool blame_start(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding) {
    if (!sb_has_word(record[0].settings, "start") || !sb_has_word(record[1].settings, "start") ||
        !sb_cite_word(pair, &(sb_finding){0}, "start", record[0].settings, record[1].settings))
        return false;
    finding->phase = finding->op ? finding->phase : SB_PHASE_SETUP;
    finding->observed = finding->op ? finding->observed : "The starting weights differ.";
    if (sb_blame_number_format(pair, record, finding) || blame_generator(pair, record, finding))
        return true;
    if (sb_has_word(record[0].settings, "loaded") || sb_has_word(record[1].settings, "loaded")) {
        sb_cite_word(pair, finding, "start", record[0].settings, record[1].settings);
        sb_conclude(finding, SB_CAUSE_WEIGHTS, "the starting weights that were loaded differ",
                    "load the same file in both runs");
    }
    return true;
}

static void blame_inputs(const sb_pair *pair, const sb_step_record record[2], const sb_sample_gap *gap,
                         sb_finding *finding) {
    bool other_names =
        record[0].hash[SB_PART_SAMPLES] && record[1].hash[SB_PART_SAMPLES] && sb_part_differs(record, SB_PART_SAMPLES);
    bool same_names = record[0].hash[SB_PART_SAMPLES] && !sb_part_differs(record, SB_PART_SAMPLES);
    if (sb_blame_sample_count(pair, record[0].sample_count, record[1].sample_count, finding) ||
        blame_generator(pair, record, finding) ||
        (record->step == 0 && (sb_blame_seed_list(pair, false, finding) || sb_blame_seed_list(pair, true, finding))))
        return;
    if (other_names || gap->are_elsewhere)
        sb_blame_order(pair, gap, finding);
    else if (same_names || gap->differing > 0)
        sb_blame_sample_values(pair, gap, finding);
}

// With no op to go by, only losses that are as near as rounding leaves them point to the kernels. Otherwise what steers
// those is cited, and not blamed.
static void blame_machine(const sb_pair *pair, const sb_step_record record[2], sb_finding *finding) {
    sb_cite_some(pair->verdict, finding, SB_ROLE_MACHINE, NULL, "torch.threads");
    for (int64_t i = 0; i < pair->verdict->differences.count; i++)
        if (sb_starts_with(pair->verdict->differences.items[i].role, SB_ROLE_KERNELS))
            sb_differences_add(pair->arena, &finding->evidence, pair->verdict->differences.items[i]);
    if (finding->evidence.count > 0 && sb_loss_differs(record) &&
        fabs(record[0].loss - record[1].loss) < 1e-5 * fabs(record[0].loss)) {
        finding->confidence = SB_LOW;
        sb_conclude(finding, SB_CAUSE_KERNEL,
                    "the losses differ only as by rounding, and the kernels are steered differently",
                    "make these the same in both runs");
    }
}

sb_status sb_explain_by_step(const sb_pair *pair, int64_t step, sb_finding *finding) {
    sb_step_record record[2];
    SB_TRY(sb_pair_read_step(pair, step, pair->arena, record));
    bool inputs = sb_part_differs(record, SB_PART_INPUTS);
    bool forward =
        sb_loss_differs(record) || sb_part_differs(record, SB_PART_OUTPUTS) || sb_part_differs(record, SB_PART_BUFFERS);
    bool gradients = sb_part_differs(record, SB_PART_GRADIENTS);
    if (!finding->op) {
        finding->phase = inputs      ? SB_PHASE_DATA
                         : forward   ? SB_PHASE_FORWARD
                         : gradients ? SB_PHASE_BACKWARD
                                     : SB_PHASE_OPTIMIZER;
        finding->observed = inputs      ? "The model's inputs differ."
                            : forward   ? "The inputs are the same bits, and what the model makes of them is not."
                            : gradients ? "The inputs and the loss are the same bits, and the gradients are not."
                                        : "The gradients are the same bits, and the new weights are not.";
    }
    finding->confidence = SB_MEDIUM;
    if (blame_start(pair, record, finding) || sb_blame_ranks(pair, finding) ||
        sb_blame_number_format(pair, record, finding))
        return SB_OK;
    sb_sample_gap gap; // which covers labels too
    SB_TRY(sb_compare_samples(pair, step, -1, &gap));
    if (inputs || gap.differing > 0) {
        blame_inputs(pair, record, &gap, finding);
        if (finding->op && sb_is_explained(finding))
            finding->where = SB_SAY(pair, "input batch, first seen at %s", finding->where);
        return SB_OK;
    }
    if (forward && (sb_blame_mode(pair, record, finding) || blame_generator(pair, record, finding)))
        return SB_OK;
    if (!forward && !gradients &&
        (sb_blame_optimizer_kind(pair, record, finding) || sb_blame_optimizer_settings(pair, record, finding)))
        return SB_OK;
    blame_machine(pair, record, finding);
    return SB_OK;
}
