// One step: the batch is cut into shards, their gradients are added in a fixed tree, and the optimizer takes the sum.
#include <math.h>
#include <stdio.h>

#include "base/integers.h"
#include "engine/kernels/transfer.h"
#include "engine/train/crew/crew.h"
#include "engine/train/nudge.h"

static void enter(sb_trainer *trainer, sb_stage stage, int64_t shard) {
    trainer->witness->stage = stage;
    trainer->witness->shard = (int)shard;
}

static sb_status post_value(sb_trainer *trainer, const sb_program *program, sb_value value, int64_t *ticket) {
    return sb_post_value(&trainer->witness->mailbox, sb_runner_tensor(&trainer->runner, program, value).data, ticket);
}

static float read_value(const sb_trainer *trainer, int64_t ticket) {
    return trainer->witness->mailbox.letters[ticket].value;
}

sb_status sb_plan_step(sb_trainer *trainer, const sb_batch *batch) {
    sb_pass *first;
    SB_TRY(sb_plan_passes(trainer, batch));
    SB_TRY(sb_trainer_pass(trainer, sb_shard_kind(trainer, batch, 0), &first));
    trainer->step_tensors = trainer->config->shards * sb_count_outputs(&first->program) +
                            sb_count_outputs(&trainer->total_gradient) + sb_count_outputs(&trainer->update.program);
    int64_t shards = sb_shard_count(trainer, batch->count);
    if (trainer->crew)
        return sb_plan_exchange(trainer, shards);
    trainer->slot_count = sb_max(trainer->slot_count, sb_tree_depth(shards));
    return SB_OK;
}

// Leaves the shard's gradient in that slot, weighted by its share of the samples, and posts its loss.
static sb_status run_shard(sb_trainer *trainer, const sb_batch *batch, int64_t shard, int slot) {
    sb_pass *pass;
    SB_TRY(sb_trainer_pass(trainer, sb_shard_kind(trainer, batch, shard), &pass));
    enter(trainer, SB_STAGE_SHARD, shard);
    trainer->runner.region[SB_REGION_GRADIENTS] = sb_gradient_slot(trainer, slot);
    SB_TRY(sb_trainer_run_pass(trainer, pass, batch, sb_shard_start(trainer, batch->count, shard)));
    return post_value(trainer, &pass->program, pass->loss, &trainer->shard_losses[shard]);
}

// The same for the sum over `count` shards from `first`.
static sb_status run_shards(sb_trainer *trainer, const sb_batch *batch, int64_t first, int64_t count, int slot) {
    if (count == 1)
        return run_shard(trainer, batch, first, slot);
    int64_t left = sb_left_subtree(count);
    SB_TRY(run_shards(trainer, batch, first, left, slot));
    SB_TRY(run_shards(trainer, batch, first + left, count - left, slot + 1));
    trainer->runner.region[SB_REGION_GRADIENTS] = sb_gradient_slot(trainer, slot);
    trainer->runner.region[SB_REGION_OTHER_GRADIENTS] = sb_gradient_slot(trainer, slot + 1);
    return sb_runner_run(&trainer->runner, &trainer->add_gradients);
}

static float add_losses(const sb_trainer *trainer, const sb_batch *batch, int64_t first, int64_t count) {
    if (count == 1)
        return read_value(trainer, trainer->shard_losses[first]) *
               ((float)sb_shard_kind(trainer, batch, first).samples / (float)batch->count);
    int64_t left = sb_left_subtree(count);
    return add_losses(trainer, batch, first, left) + add_losses(trainer, batch, first + left, count - left);
}

static sb_status run_shards_in_crew(sb_trainer *trainer, const sb_batch *batch, int64_t shards) {
    const sb_mailbox *mailbox = &trainer->witness->mailbox;
    int64_t first_ticket = mailbox->count + mailbox->waiting;
    sb_shards sums[SB_MOST_SUBTREES];
    for (int slot = 0, count = sb_list_own_sums(trainer->crew, shards, sums); slot < count; slot++)
        SB_TRY(run_shards(trainer, batch, sums[slot].first, sums[slot].count, slot));
    SB_TRY(sb_report_shards(trainer, batch, first_ticket));
    return sb_exchange_gradients(trainer, shards);
}

static sb_status take_gradient(sb_trainer *trainer, const sb_batch *batch) {
    int64_t shards = sb_shard_count(trainer, batch->count);
    SB_TRY(trainer->crew ? run_shards_in_crew(trainer, batch, shards) : run_shards(trainer, batch, 0, shards, 0));
    enter(trainer, SB_STAGE_UPDATE, 0);
    return trainer->witness->reports ? SB_OK : sb_runner_run(&trainer->runner, &trainer->total_gradient);
}

sb_status sb_search_gradient(sb_trainer *trainer, const sb_batch *batch) {
    SB_TRY(sb_order_search(trainer));
    sb_witness_begin_search(trainer->witness);
    SB_TRY(take_gradient(trainer, batch));
    return sb_witness_settle(trainer->witness, trainer->witness->sighting_count);
}

static sb_status update_weights(sb_trainer *trainer, const sb_step_record *record, int64_t *clip_factor) {
    sb_update *update = &trainer->update;
    const sb_config *config = trainer->config;
    sb_set_update_step(&config->optimizer, &config->schedule, record->step, config->steps, update);
    SB_TRY(sb_runner_run(&trainer->runner, &update->program));
    return update->clip_factor.name ? post_value(trainer, &update->program, update->clip_factor, clip_factor) : SB_OK;
}

// Only a search reads the old weights again, and only a step with no ops on record needs one.
static sb_status copy_weights(const sb_trainer *trainer, void *to, const void *from) {
    if (!trainer->old_weights || trainer->witness->keep != SB_KEEP_STEP)
        return SB_OK;
    int64_t bytes = trainer->config->graph.weight_floats * SB_ELEMENT_BYTES;
    return sb_device_copy(trainer->runner.backend, to, from, bytes, SB_ON_DEVICE);
}

// A gradient that is not finite updates nothing. To learn that first would cost a GPU a second wait in every step, so
// it goes ahead, and such an update is left off the record.
static sb_status finish_step(sb_trainer *trainer, const sb_batch *batch, bool *updated) {
    sb_witness *witness = trainer->witness;
    sb_step_record *record = &witness->record;
    int64_t before_update = witness->sighting_count, clip_factor = -1;
    bool goes_ahead = trainer->runner.backend->memory;
    if (goes_ahead) {
        SB_TRY(copy_weights(trainer, trainer->old_weights, trainer->runner.region[SB_REGION_WEIGHTS]));
        SB_TRY(update_weights(trainer, record, &clip_factor));
    }
    SB_TRY(sb_witness_settle(witness, before_update));
    record->loss = add_losses(trainer, batch, 0, sb_shard_count(trainer, batch->count));
    *updated = isfinite(record->loss) && witness->state_is_finite;
    if (*updated) {
        if (!goes_ahead)
            SB_TRY(update_weights(trainer, record, &clip_factor));
        SB_TRY(sb_witness_settle(witness, witness->sighting_count));
        if (clip_factor >= 0 && read_value(trainer, clip_factor) != 1)
            record->settings = trainer->settings[0];
    }
    if (trainer->crew)
        SB_TRY(sb_report_weights(trainer, *updated));
    return sb_witness_end_step(witness);
}

// Rank 0 alone has all the losses, and judges whether the step was finite.
static sb_status finish_step_for_rank_0(sb_trainer *trainer) {
    sb_witness *witness = trainer->witness;
    SB_TRY(update_weights(trainer, &witness->record, &(int64_t){0}));
    SB_TRY(sb_witness_settle(witness, witness->sighting_count));
    return sb_report_weights(trainer, true);
}

// Unless every op was looked at, the gradient is taken again to find the first.
static sb_status report_non_finite(sb_trainer *trainer, const sb_batch *batch, bool updated) {
    sb_witness *witness = trainer->witness;
    if (!updated && witness->keep == SB_KEEP_STEP) {
        SB_TRY(copy_weights(trainer, trainer->runner.region[SB_REGION_WEIGHTS], trainer->old_weights));
        SB_TRY(sb_search_gradient(trainer, batch));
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
        (long long)witness->non_finite_count, (long long)sb_shape_count(&output->tensor.shape), output->name);
}

static sb_status show_batch(sb_trainer *trainer, const sb_batch *batch) {
    sb_pass *pass;
    SB_TRY(sb_trainer_take_batch(trainer, batch));
    SB_TRY(sb_trainer_pass(trainer, sb_batch_kind(trainer, batch), &pass));
    enter(trainer, SB_STAGE_BATCH, 0);
    return sb_trainer_run_pass(trainer, pass, batch, 0);
}

static sb_status copy_buffers(const sb_trainer *trainer, void *to, const void *from) {
    int64_t bytes = trainer->config->graph.buffer_floats * SB_ELEMENT_BYTES;
    return trainer->crew && bytes > 0 ? sb_device_copy(trainer->runner.backend, to, from, bytes, SB_ON_DEVICE) : SB_OK;
}

// If a rank is lost before the update, the running statistics are all that has changed. With those put back, the state
// is that after the last step, and good for a checkpoint.
static sb_status prepare_update(sb_trainer *trainer, const sb_batch *batch) {
    void *buffers = trainer->runner.region[SB_REGION_BUFFERS];
    SB_TRY(copy_buffers(trainer, trainer->old_buffers, buffers));
    sb_status status = show_batch(trainer, batch);
    if (status == SB_OK)
        status = take_gradient(trainer, batch);
    if (status != SB_OK && trainer->crew)
        trainer->is_between_steps = copy_buffers(trainer, buffers, trainer->old_buffers) == SB_OK;
    return status;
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

    SB_TRY(sb_order_step(trainer));
    trainer->is_between_steps = false;
    if (batch->step == 0) {
        enter(trainer, SB_STAGE_SETUP, 0);
        SB_TRY(sb_runner_run(&trainer->runner, &trainer->setup));
        if (trainer->nudge > 0)
            SB_TRY(sb_nudge_weights(trainer));
    }
    SB_TRY(prepare_update(trainer, batch));
    if (witness->reports)
        return finish_step_for_rank_0(trainer);
    bool updated;
    SB_TRY(finish_step(trainer, batch, &updated));
    trainer->is_between_steps = updated && witness->state_is_finite;
    return trainer->is_between_steps ? SB_OK : report_non_finite(trainer, batch, updated);
}
