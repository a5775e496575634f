// One step: the batch is cut into shards, their gradients are added in a fixed tree, and the optimizer takes the sum.
#include <math.h>
#include <stdio.h>

#include "base/integers.h"
#include "engine/train/trainer.h"

static void enter(sb_trainer *trainer, sb_stage stage, int64_t shard) {
    trainer->witness->stage = stage;
    trainer->witness->shard = (int)shard;
}

static float read_scalar(const sb_trainer *trainer, const sb_program *program, sb_value value) {
    return *(const float *)sb_runner_tensor(&trainer->runner, program, value).data;
}

// A short batch may have fewer samples than there are shards; then it has as many shards as samples.
static int64_t shard_count(const sb_trainer *trainer, const sb_batch *batch) {
    return sb_min(trainer->config->shards, batch->count);
}

// Leaves the shard's gradient in gradients[slot], and its loss in *loss, both weighted by its share of the samples.
static sb_status run_shard(sb_trainer *trainer, const sb_batch *batch, int64_t shard, int slot, float *loss) {
    int64_t first = sb_part_start(batch->count, shard_count(trainer, batch), shard);
    int64_t samples = sb_part_start(batch->count, shard_count(trainer, batch), shard + 1) - first;
    sb_pass *pass;
    SB_TRY(sb_trainer_pass(
        trainer, (sb_pass_kind){samples, batch->count, .training = true, .keeps_statistics = shard == 0}, &pass));
    enter(trainer, SB_STAGE_SHARD, shard);
    trainer->runner.region[SB_REGION_GRADIENTS] = trainer->gradients[slot];
    SB_TRY(sb_trainer_run_pass(trainer, pass, batch, first));
    *loss = read_scalar(trainer, &pass->program, pass->loss) * ((float)samples / (float)batch->count);
    return SB_OK;
}

// The same for the sum over `count` shards from `first`. The left subtree is the largest power of two that leaves some.
static sb_status run_shards(sb_trainer *trainer, const sb_batch *batch, int64_t first, int64_t count, int slot,
                            float *loss) {
    if (count == 1)
        return run_shard(trainer, batch, first, slot, loss);
    int64_t left = 1;
    while (2 * left < count)
        left *= 2;
    float right_loss;
    SB_TRY(run_shards(trainer, batch, first, left, slot, loss));
    SB_TRY(run_shards(trainer, batch, first + left, count - left, slot + 1, &right_loss));
    *loss += right_loss;
    trainer->runner.region[SB_REGION_GRADIENTS] = trainer->gradients[slot];
    trainer->runner.region[SB_REGION_OTHER_GRADIENTS] = trainer->gradients[slot + 1];
    return sb_runner_run(&trainer->runner, &trainer->add_gradients);
}

static sb_status take_gradient(sb_trainer *trainer, const sb_batch *batch, float *loss) {
    SB_TRY(run_shards(trainer, batch, 0, shard_count(trainer, batch), 0, loss));
    enter(trainer, SB_STAGE_UPDATE, 0);
    return sb_runner_run(&trainer->runner, &trainer->total_gradient);
}

static sb_status update_weights(sb_trainer *trainer, sb_step_record *record) {
    sb_update *update = &trainer->update;
    sb_set_update_step(&trainer->config->optimizer, record->step, record->lr, update);
    SB_TRY(sb_runner_run(&trainer->runner, &update->program));
    if (update->clip_factor.name && read_scalar(trainer, &update->program, update->clip_factor) != 1)
        record->settings = trainer->settings[0];
    return SB_OK;
}

// Unless every op was looked at, the gradient is taken again to find the first. The weights are still as they were.
static sb_status report_non_finite(sb_trainer *trainer, const sb_batch *batch, bool updated) {
    sb_witness *witness = trainer->witness;
    if (!updated && witness->keep == SB_KEEP_STEP) {
        float loss;
        witness->searching = true;
        witness->non_finite.op = NULL;
        SB_TRY(take_gradient(trainer, batch, &loss));
    }
    const char *what = updated ? "a weight" : isfinite(witness->record.loss) ? "the gradient" : "the loss";
    const sb_program_op *op = witness->non_finite.op;
    if (!op)
        return SB_FAIL(SB_NOT_FINITE, "step %lld: %s is not finite, though that of each shard is",
                       (long long)batch->step, what);
    char shard[32] = "";
    if (trainer->config->shards > 1 && op->phase <= SB_PHASE_BACKWARD)
        snprintf(shard, sizeof shard, ", shard %d", witness->non_finite.shard);
    const sb_value *output = &witness->non_finite.output->value;
    return SB_FAIL(
        SB_NOT_FINITE,
        "step %lld: %s is not finite. The first op to make a NaN or Inf was %s (%s, %s%s), in %lld of the %lld "
        "values of %s. Try a lower train.optimizer.lr, a warm-up or train.clip_norm",
        (long long)batch->step, what, op->place, op->op, sb_phase_names[op->phase], shard,
        (long long)witness->non_finite.count, (long long)sb_shape_count(&output->tensor.shape), output->name);
}

static sb_status show_batch(sb_trainer *trainer, const sb_batch *batch) {
    sb_pass *pass;
    SB_TRY(sb_trainer_pass(trainer, (sb_pass_kind){.batch_samples = batch->count}, &pass));
    enter(trainer, SB_STAGE_BATCH, 0);
    return sb_trainer_run_pass(trainer, pass, batch, 0);
}

sb_status sb_train_step(sb_trainer *trainer, const sb_batch *batch) {
    const sb_config *config = trainer->config;
    sb_witness *witness = trainer->witness;
    sb_step_record *record = &witness->record;
    trainer->runner.step = batch->step;
    record->epoch = batch->epoch;
    record->samples = batch->samples;
    record->sample_count = batch->count;
    record->lr = sb_learning_rate(&config->schedule, config->optimizer.lr, batch->step, config->steps);
    record->settings = trainer->settings[1];

    if (batch->step == 0) {
        enter(trainer, SB_STAGE_SETUP, 0);
        SB_TRY(sb_runner_run(&trainer->runner, &trainer->setup));
    }
    SB_TRY(show_batch(trainer, batch));

    float loss;
    SB_TRY(take_gradient(trainer, batch, &loss));
    record->loss = loss;
    bool updates = isfinite(loss) && witness->state_is_finite;
    if (updates)
        SB_TRY(update_weights(trainer, record));

    SB_TRY(sb_witness_end_step(witness));
    return updates && witness->state_is_finite ? SB_OK : report_non_finite(trainer, batch, updates);
}
