// The loop of a training, from its first step or checkpoint to its end.
#include <stdio.h>

#include "base/anonymous.h"
#include "base/files.h"
#include "base/fpu.h"
#include "engine/train/training.h"

// A file that cannot be read now may be back later, and a canvas may fit in more memory, so the work so far is kept.
static sb_status fail_with_checkpoint(sb_training *self, sb_status status) {
    const char *failure = sb_arena_copy(&self->config->arena, sb_last_error());
    sb_take_checkpoint(self, true);
    return SB_FAIL(status, "%s", failure);
}

static sb_status prepare_batch(sb_training *self, const sb_batch **batch) {
    sb_status status = sb_loader_next(self->loader, batch);
    if (status == SB_OK)
        status = sb_plan_passes(&self->trainer, *batch);
    if (status == SB_OK)
        return SB_OK;
    return fail_with_checkpoint(self,
                                SB_FAIL(status, "step %lld: %s", (long long)self->result->steps, sb_last_error()));
}

static sb_status assess(sb_training *self, bool *goes_on) {
    sb_status status = sb_assess(self, goes_on);
    return status == SB_OK || status == SB_NOT_FINITE ? status : fail_with_checkpoint(self, status);
}

static sb_status take_step(sb_training *self, bool *goes_on) {
    const sb_train_options *options = self->options;
    const sb_step_record *record = &self->witness.record;
    sb_train_result *result = self->result;
    int64_t step = result->steps;
    const sb_batch *batch;
    SB_TRY(prepare_batch(self, &batch));
    sb_witness_begin_step(&self->witness, step, sb_detail_at(&options->detail, step, self->trainer.step_tensors));
    sb_status status = sb_train_step(&self->trainer, batch);
    if (status == SB_OK || status == SB_NOT_FINITE)
        SB_TRY(sb_check_retaken(self));
    SB_TRY(status);
    result->steps = step + 1;
    result->loss = record->loss;
    result->digest = record->chain;
    sb_progress progress = {step, self->steps, record->loss, record->lr, sb_loader_seconds_waited(self->loader)};
    *goes_on = !options->on_progress || options->on_progress(options->context, &progress);
    return SB_OK;
}

// Returns SB_OK also when interrupted. A resumed run begins with what follows the step before.
static sb_status take_steps(sb_training *self, sb_run_state *state) {
    const sb_train_result *result = self->result;
    int64_t every = self->config->checkpoint_every;
    SB_TRY(sb_loader_create(&self->sampler, result->steps, self->steps, &self->loader));
    for (bool goes_on = true;;) {
        bool is_last = result->steps == self->steps;
        if (is_last || (every > 0 && result->steps % every == 0))
            sb_take_checkpoint(self, is_last);
        if (result->steps > 0 && (goes_on || is_last))
            SB_TRY(assess(self, &goes_on));
        bool is_over = is_last || result->stopped_early || sb_writer_has_enough(self->witness.writer);
        if (is_over || !goes_on) {
            sb_take_checkpoint(self, true);
            *state = is_over ? SB_RUN_COMPLETE : SB_RUN_INTERRUPTED;
            return is_over ? sb_return_to_best(self) : SB_OK;
        }
        SB_TRY(take_step(self, &goes_on));
    }
}

// Leaves the result complete if there is nothing to do.
static sb_status find_start(sb_training *self, sb_run **past) {
    const sb_train_options *options = self->options;
    if (options->resume)
        SB_TRY(sb_open_past(self, past));
    if (*past && sb_is_done(self, *past))
        return SB_OK;
    SB_TRY(sb_plan_training(self));
    if (options->repeated)
        return sb_load_nearest(self, options->repeated, self->steps - 1);
    return options->resume ? sb_take_up(self, *past) : SB_OK;
}

static void start(const sb_training *self) {
    if (self->options->on_start)
        self->options->on_start(self->options->context);
}

// Only once nothing can be refused any more.
static sb_status announce(sb_training *self) {
    const sb_train_options *options = self->options;
    if (!options->on_notice || options->inspector)
        return SB_OK;
    for (int64_t i = 0; i < self->dataset.warnings.count; i++)
        SB_NOTIFY(self, "warning: %s", self->dataset.warnings.items[i].key);
    if (self->dataset.notice)
        sb_notify(self, self->dataset.notice);
    if (options->resume)
        sb_announce_resume(self);
    if (self->pretrained.warning)
        sb_notify(self, self->pretrained.warning);
    if (self->pretrained.notice && self->result->steps == 0)
        sb_notify(self, self->pretrained.notice);
    if (options->ranks)
        sb_report_crew(&self->crew, options->on_notice, options->context);
    SB_TRY(sb_report_choices(&self->trainer, options->on_notice, options->context));
    sb_report_memory(&self->trainer, options->on_notice, options->context);
    return SB_OK;
}

static bool has_lost_a_rank(const sb_training *self) {
    return self->options->ranks && *self->options->ranks->failure;
}

static sb_status run_to_end(sb_training *self) {
    sb_train_result *result = self->result;
    sb_digest_text weights = {""};
    sb_run_ending ending = {.reason = "", .weights_sha256 = weights.text};
    sb_status status = take_steps(self, &ending.state);
    if (status == SB_OK && ending.state == SB_RUN_INTERRUPTED && has_lost_a_rank(self)) // hence the signal
        status = SB_FAIL(SB_SYSTEM, "%s", self->options->ranks->failure);
    bool are_final = status == SB_OK || (result->steps == self->steps && sb_writer_has_failed(self->witness.writer));
    if (status == SB_OK)
        status = sb_save_final_weights(self, ending.state == SB_RUN_COMPLETE, &weights);

    char failure[SB_ERROR_CAPACITY];
    if (status == SB_OK) {
        ending.stopped_early = result->stopped_early;
        ending.best_steps = result->best_steps;
    } else {
        snprintf(failure, sizeof failure, "%s", sb_last_error());
        ending.state = SB_RUN_FAILED;
        sb_arena *arena = &self->config->arena;
        const char *reason = sb_without_file_name(arena, failure);
        ending.reason = sb_anonymous_path(arena, sb_without_hosts(arena, self->options->ranks, reason));
        if (has_lost_a_rank(self) && self->trainer.is_between_steps)
            sb_take_checkpoint(self, true);
    }
    sb_status closed = self->witness.writer ? sb_writer_finish(self->witness.writer, &ending) : SB_OK;
    if (closed == SB_OK)
        result->state = ending.state;
    if (status == SB_OK)
        return closed;
    const char *rescued = are_final ? sb_rescue_weights(self) : NULL;
    const char *kept = self->witness.writer ? sb_writer_kept_path(self->witness.writer) : NULL;
    // The first failure is the one to tell.
    return SB_FAIL(status, "%s%s%s%s%s", failure, rescued ? "; the weights are kept in " : "", rescued ? rescued : "",
                   kept ? "; the run is kept in " : "", kept ? kept : "");
}

static void notify_as_rank(void *context, const char *notice) {
    const sb_training *self = context;
    SB_NOTIFY(self, "rank %d: %s", self->options->ranks->seat.rank, notice);
}

// Another rank speaks only of what is out of the ordinary there.
static sb_status follow(sb_training *self) {
    sb_trainer *trainer = &self->trainer;
    SB_TRY(sb_plan_training(self));
    SB_TRY(sb_report_choices(trainer, notify_as_rank, self));
    if (trainer->need.state + trainer->runner.memory_bytes < trainer->need.unconstrained)
        sb_report_memory(trainer, notify_as_rank, self);
    start(self);
    SB_TRY(sb_ranks_muster(self->options->ranks));
    return sb_follow_orders(trainer, &self->sampler);
}

static sb_status lead(sb_training *self) {
    sb_run *past = NULL;
    sb_status status = find_start(self, &past);
    sb_run_close(past); // a reader would keep the writer out
    SB_TRY(status);
    if (self->options->ranks) // another may yet find that it does not fit
        SB_TRY(sb_ranks_muster(self->options->ranks));
    if (self->result->state == SB_RUN_COMPLETE)
        return SB_OK;
    start(self);
    if (self->options->run_path)
        SB_TRY(sb_open_run_file(self));
    SB_TRY(announce(self));
    return run_to_end(self);
}

static sb_status train(sb_training *self) {
    SB_TRY(sb_prepare_training(self));
    if (!sb_leads(self->options->ranks))
        return follow(self);
    SB_TRY(lead(self));
    if (sb_order_end(&self->trainer) != SB_OK)
        SB_NOTIFY(self, "warning: the files are in order, but %s", sb_last_error());
    return SB_OK;
}

sb_status sb_train(sb_config *config, const sb_backend *backend, const sb_train_options *options,
                   sb_train_result *result) {
    *result = (sb_train_result){0};
    sb_training *self = sb_allocate(1, sizeof *self);
    if (!self)
        return SB_NO_MEMORY;
    self->config = config;
    self->backend = backend;
    self->options = options;
    self->result = result;

    sb_fpu_state found = sb_fpu_enter();
    sb_status status = train(self);
    sb_fpu_leave(found);

    sb_crew_release(&self->crew);
    sb_loader_destroy(self->loader);
    sb_writer_destroy(self->witness.writer);
    sb_trainer_release(&self->trainer);
    sb_witness_release(&self->witness);
    sb_checkpoint_folder_release(&self->checkpoints);
    sb_pretrained_close(&self->pretrained);
    sb_best_release(&self->best);
    sb_dataset_release(&self->dataset);
    sb_free(self);
    return status;
}
