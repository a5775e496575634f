#include "compare/align.h"

#include <math.h>

#include "base/numbers.h"
#include "base/text.h"
#include "compare/differences.h"

sb_status sb_read_steps(sb_run *const run[2], int64_t step, sb_arena *arena, sb_step_record record[2]) {
    SB_TRY(sb_run_read_step(run[0], step, arena, &record[0]));
    return sb_run_read_step(run[1], step, arena, &record[1]);
}

bool sb_part_differs(const sb_step_record record[2], sb_part part) {
    return record[0].hash[part] != record[1].hash[part];
}

bool sb_loss_differs(const sb_step_record record[2]) {
    return sb_canonical_bits(record[0].loss) != sb_canonical_bits(record[1].loss);
}

bool sb_digest_differs(const sb_step_record record[2]) {
    return sb_loss_differs(record) || sb_part_differs(record, SB_PART_INPUTS) ||
           sb_part_differs(record, SB_PART_WEIGHTS) || sb_part_differs(record, SB_PART_BUFFERS) ||
           sb_part_differs(record, SB_PART_OUTPUTS);
}

// State that only one run keeps, such as momentum, is a difference from when it first moves a weight.
static bool optimizer_state_differs(const sb_step_record record[2]) {
    return record[0].hash[SB_PART_OPTIMIZER] != 0 && record[1].hash[SB_PART_OPTIMIZER] != 0 &&
           sb_part_differs(record, SB_PART_OPTIMIZER);
}

static bool state_differs(const sb_step_record record[2]) {
    return sb_part_differs(record, SB_PART_WEIGHTS) || sb_part_differs(record, SB_PART_BUFFERS) ||
           optimizer_state_differs(record);
}

static double base_rate(const sb_run *run) {
    double rate = 1;
    for (int64_t i = 0; i < run->header.config.count; i++)
        if (sb_equal(run->header.config.items[i].role, SB_ROLE_RATE) &&
            sb_parse_real(run->header.config.items[i].value, &rate))
            break;
    return rate;
}

static bool schedule_differs(const double bases[2], const sb_step_record record[2]) {
    double a = record[0].lr * bases[1], b = record[1].lr * bases[0];
    return record[0].lr != record[1].lr && (bases[0] == bases[1] || fabs(a - b) > 1e-12 * a);
}

bool sb_schedule_differs(sb_run *const run[2], const sb_step_record record[2]) {
    return schedule_differs((double[]){base_rate(run[0]), base_rate(run[1])}, record);
}

static void note_first(int64_t *first, int64_t step, bool happens) {
    if (*first < 0 && happens)
        *first = step;
}

void sb_follow_growth(sb_growth *growth, int64_t step, double a, double b) {
    growth->last_step = step;
    growth->last_gap = sb_canonical_bits(a) != sb_canonical_bits(b) ? fabs(a - b) / fabs(a) : 0;
    growth->has_loss |= !isnan(a) || !isnan(b);
    note_first(&growth->one_percent_step, step, !(growth->last_gap < 0.01));
}

// Values count only where the ops are the same: an extra op that does nothing adds outputs, and no difference.
static sb_status look_for_hidden(sb_run *const run[2], const sb_step_record record[2], sb_alignment *alignment) {
    sb_trace_summary summary[2];
    for (int side = 0; side < 2; side++)
        SB_TRY(sb_run_summarize_trace(run[side], record->step, &summary[side]));
    alignment->untraced_steps += !summary[0].has_ops || !summary[1].has_ops;
    note_first(&alignment->first_hidden, record->step,
               (summary[0].structure == summary[1].structure && summary[0].values != summary[1].values) ||
                   sb_part_differs(record, SB_PART_GRADIENTS) || optimizer_state_differs(record));
    return SB_OK;
}

static sb_status align_step(sb_run *const run[2], int64_t step, sb_arena *arena, sb_alignment *alignment) {
    sb_step_record record[2];
    SB_TRY(sb_read_steps(run, step, arena, record));
    bool samples = sb_part_differs(record, SB_PART_SAMPLES), inputs = sb_part_differs(record, SB_PART_INPUTS);
    note_first(&alignment->first_effect, step,
               inputs || sb_loss_differs(record) || sb_part_differs(record, SB_PART_WEIGHTS) ||
                   sb_part_differs(record, SB_PART_BUFFERS));
    note_first(&alignment->first_count, step, record[0].sample_count != record[1].sample_count);
    note_first(&alignment->first_samples, step, samples && inputs);
    note_first(&alignment->first_content, step, !samples && inputs);
    note_first(&alignment->first_lr, step, record[0].lr != record[1].lr);
    note_first(&alignment->first_schedule, step, schedule_differs(alignment->base_rate, record));
    if (alignment->first_settings < 0 && !sb_equal(record[0].settings, record[1].settings))
        note_first(&alignment->first_settings, step,
                   sb_differing_words(arena, record[0].settings, record[1].settings).count > 0);
    sb_follow_growth(&alignment->growth, step, record[0].loss, record[1].loss);
    if (alignment->first_effect < 0)
        SB_TRY(look_for_hidden(run, record, alignment));
    return sb_arena_status(arena);
}

static sb_status trace_state_back(sb_run *const run[2], sb_alignment *alignment) {
    bool differs = true;
    for (alignment->first_state = alignment->first_effect; alignment->first_state > 0 && differs;) {
        sb_arena arena = {0};
        sb_step_record record[2];
        sb_status status = sb_read_steps(run, alignment->first_state - 1, &arena, record);
        differs = status == SB_OK && state_differs(record);
        sb_arena_release(&arena);
        SB_TRY(status);
        alignment->first_state -= differs;
    }
    return SB_OK;
}

static void align_metrics(sb_run *const run[2], int64_t first, int64_t end, sb_alignment *alignment) {
    for (int64_t i = 0, j = 0; i < run[0]->metric_count && j < run[1]->metric_count;) {
        const sb_metric_record *a = &run[0]->metrics[i], *b = &run[1]->metrics[j];
        int order = a->step != b->step ? (a->step > b->step) - (a->step < b->step) : strcmp(a->name, b->name);
        i += order <= 0;
        j += order >= 0;
        if (order != 0 || a->step < first || a->step >= end)
            continue;
        if (!sb_equal(a->subject, b->subject)) {
            alignment->metrics_apart++;
            continue;
        }
        alignment->metrics_compared++;
        if (!alignment->metric[0] && sb_canonical_bits(a->value) != sb_canonical_bits(b->value)) {
            alignment->metric[0] = a;
            alignment->metric[1] = b;
        }
    }
}

// Whether the steps before this one settle the first finding. What is hidden may yet turn out to come before a metric.
static bool holds_root(const sb_alignment *alignment, int64_t step) {
    return alignment->first_effect >= 0 ||
           (alignment->metric[0] && alignment->metric[0]->step < step && alignment->first_hidden < 0);
}

sb_status sb_align(sb_run *const run[2], int64_t first, int64_t end, bool root_only, sb_alignment *alignment) {
    *alignment = (sb_alignment){.first_effect = -1,
                                .first_state = -1,
                                .first_hidden = -1,
                                .first_count = -1,
                                .first_samples = -1,
                                .first_content = -1,
                                .first_lr = -1,
                                .first_schedule = -1,
                                .first_settings = -1,
                                .base_rate = {base_rate(run[0]), base_rate(run[1])},
                                .growth.one_percent_step = -1};
    align_metrics(run, first, end, alignment);
    for (int64_t step = first; step < end && !(root_only && holds_root(alignment, step)); step++) {
        sb_arena arena = {0};
        sb_status status = align_step(run, step, &arena, alignment);
        sb_arena_release(&arena);
        SB_TRY(status);
    }
    return trace_state_back(run, alignment);
}
