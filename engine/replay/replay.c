#include "engine/replay/replay.h"

#include "engine/replay/shard_sum.h"
#include "engine/replay/verify.h"

typedef struct {
    const sb_replay_options *options;
    sb_replay *replay;
    sb_config *config;
    sb_repetition repetition;
    int64_t verified_steps, sequence; // those before the checkpoint count
    sb_shard_gradients gradients;

    // Of the op that is running, if it is on trial.
    sb_trial *trial;
    sb_isolated_op isolated;
    sb_arena scratch;
} session;

static sb_status begin(void *context, const sb_dataset *dataset) {
    session *self = context;
    const sb_replay_options *options = self->options;
    self->repetition.dataset = dataset;
    if (options->place)
        SB_TRY(sb_check_place(self->config, "--op", options->place));
    return sb_contenders_open(&self->replay->arena, self->repetition.backend, options->training.mode, options->threads,
                              &self->replay->contenders);
}

// A layer that several others read has an op for each sum of their gradients, beside its own backward op.
static const char *stem_for(const session *self, const sb_witness *witness, const sb_program_op *op) {
    sb_replay *replay = self->replay;
    int shard = self->trial->shard, sums = 0;
    const char *stem =
        sb_dump_stem(&replay->arena, self->options->stem, witness->record.step, op, replay->has_shards ? shard : -1);
    if (!sb_equal(op->op, "accumulate"))
        return stem;
    for (const sb_trial *trial = replay->trials; trial <= self->trial; trial++)
        sums += sb_equal(trial->op, op->op) && sb_equal(trial->place, op->place) && trial->shard == shard;
    return sb_arena_format(&replay->arena, "%s.accumulate%d", stem, sums);
}

static sb_status take_inputs(session *self, const sb_backend *backend, const sb_program_op *op) {
    SB_TRY(sb_copy_inputs(&self->trial->tensors, backend, op));
    return sb_isolate_op(&self->scratch, backend, op, &self->isolated);
}

static sb_status before_op(void *context, const sb_witness *witness, const sb_program_op *op) {
    session *self = context;
    sb_replay *replay = self->replay;
    const char *place = self->options->place;
    if (witness->record.step != replay->step || (place && !sb_equal(place, op->place)))
        return SB_OK;
    if (!sb_arena_reserve(&replay->arena, &replay->trials, &replay->trial_capacity, replay->trial_count + 1,
                          sizeof(sb_trial)))
        return SB_NO_MEMORY;
    self->trial = &replay->trials[replay->trial_count++];
    *self->trial = (sb_trial){.phase = op->phase,
                              .op = sb_arena_copy(&replay->arena, op->op),
                              .place = sb_arena_copy(&replay->arena, op->place),
                              .shard = witness->stage == SB_STAGE_SHARD ? witness->shard : -1,
                              .sequence = self->sequence};
    self->trial->stem = self->options->stem ? stem_for(self, witness, op) : NULL;
    if (op->phase != SB_PHASE_REDUCE || !replay->has_shards)
        return take_inputs(self, self->repetition.backend, op);

    static const sb_backend host = {0};
    sb_program_op sum;
    SB_TRY(sb_write_shard_sum(&self->gradients, op, &sum));
    return take_inputs(self, &host, &sum);
}

// Each op is tried at once, so that a table of all ops holds the tensors of only one.
static sb_status after_op(void *context, const sb_witness *witness, const sb_program_op *op) {
    session *self = context;
    sb_replay *replay = self->replay;
    const sb_backend *backend = self->repetition.backend;
    if (witness->record.step != replay->step)
        return SB_OK;
    self->sequence++;
    if (op->phase == SB_PHASE_BACKWARD && replay->has_shards)
        SB_TRY(sb_keep_shard_gradients(&self->gradients, backend, op, witness->shard, self->options->place));
    sb_trial *trial = self->trial;
    if (!trial)
        return SB_OK;
    self->trial = NULL;
    SB_TRY(sb_copy_outputs(&trial->tensors, backend, op));
    SB_TRY(sb_hold_trial(&replay->arena, trial, &self->isolated, &replay->contenders));
    sb_arena_release(&self->scratch);
    if (!self->options->stem)
        sb_op_tensors_release(&trial->tensors);
    return SB_OK;
}

static sb_status after_step(void *context, const sb_witness *witness) {
    session *self = context;
    sb_replay *replay = self->replay;
    bool is_last = witness->record.step == replay->step;
    SB_TRY(
        sb_verify_step(&self->repetition, &witness->record, &witness->trace, is_last ? &replay->ops_on_record : NULL));
    self->verified_steps = witness->record.step + 1;
    // A GPU goes ahead with an update that a NaN then strikes from the step.
    while (replay->trial_count > 0 && replay->trials[replay->trial_count - 1].sequence >= witness->trace.op_count)
        sb_op_tensors_release(&replay->trials[--replay->trial_count].tensors);
    return SB_OK;
}

static sb_status train(session *self) {
    sb_replay *replay = self->replay;
    const sb_run *run = replay->run;
    if (replay->step >= run->steps)
        return run->steps == 0 ? SB_FAIL(SB_INVALID, "%s has no steps on record", run->path)
                               : SB_FAIL(SB_INVALID, "--step: %s has no step %lld; its last is %lld", run->path,
                                         (long long)replay->step, (long long)run->steps - 1);
    if (replay->step >= self->config->steps)
        return SB_FAIL(SB_INVALID, "--step: with train.steps at %lld there is no step %lld",
                       (long long)self->config->steps, (long long)replay->step);

    sb_train_options how = self->options->training;
    how.stop_at = replay->step + 1;
    how.repeated = self->repetition.run;
    how.inspector = &(sb_inspector){self, begin, before_op, after_op, after_step};
    sb_train_result result;
    sb_status status = sb_train(self->config, self->repetition.backend, &how, &result);
    replay->first_step = result.first_step;
    bool arrived = self->verified_steps > replay->step;
    if (status == SB_NOT_FINITE && arrived)
        replay->failure = sb_arena_copy(&replay->arena, sb_last_error());
    else
        SB_TRY(status);
    if (!arrived)
        return SB_FAIL(SB_INVALID, "interrupted after %lld steps", (long long)self->verified_steps);
    if (replay->trial_count == 0)
        return SB_FAIL(SB_INVALID, "--op: step %lld ended before any op of %s", (long long)replay->step,
                       self->options->place);
    return sb_arena_status(&replay->arena);
}

sb_status sb_replay_step(sb_run *run, sb_config *config, const sb_backend *backend, const sb_replay_options *options,
                         sb_replay *replay) {
    *replay = (sb_replay){.run = run, .step = options->step, .has_shards = config->shards > 1};
    session self = {options, replay, config, {run, config, backend}};
    sb_status status = train(&self);
    sb_contenders_close(&replay->contenders);
    sb_arena_release(&self.gradients.arena);
    sb_arena_release(&self.scratch);
    return status;
}

void sb_replay_release(sb_replay *replay) {
    for (int64_t i = 0; i < replay->trial_count; i++)
        sb_op_tensors_release(&replay->trials[i].tensors);
    sb_arena_release(&replay->arena);
}
