// What follows a step: the evaluations that are due, and the decision to stop early. All of it is done again after a
// resume, with the same outcome, so a checkpoint may be taken before or after.
#include <stdio.h>

#include "engine/train/training.h"

typedef struct {
    sb_data_split split;
    const char *title, *prefix; // for the progress, and for the names of its metrics
} exam;

static const exam test = {SB_TEST_SPLIT, "test", ""};
static const exam validation = {SB_VALIDATION_SPLIT, "validation", "validation_"};
static const exam test_of_best = {SB_TEST_SPLIT, "test", "best_"};

typedef struct {
    char text[48];
} metric_name;

// A bare "loss" would pass for the training's.
static metric_name name_of(const exam *which, sb_measure measure) {
    metric_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", which->prefix,
             measure == SB_LOSS && which->split == SB_TEST_SPLIT ? "test_" : "", sb_measure_names[measure]);
    return name;
}

static sb_status evaluate(sb_training *self, const exam *which, const char *subject, sb_evaluation *result) {
    sb_writer *writer = self->witness.writer;
    int64_t step = self->result->steps - 1;
    if (writer) // evaluating may take long, and a kill meanwhile should lose nothing
        SB_TRY(sb_writer_flush(writer));
    SB_TRY(sb_evaluate(&self->trainer, &self->sampler, which->split, result));
    for (sb_measure measure = 0; writer && measure < SB_MEASURE_COUNT; measure++) {
        metric_name name = name_of(which, measure);
        if (result->has[measure])
            SB_TRY(sb_writer_add_metric(writer, &(sb_metric_record){step, name.text, result->value[measure], subject}));
    }
    return SB_OK;
}

static sb_status evaluate_and_report(sb_training *self, const exam *which, sb_evaluation *result, bool *goes_on) {
    const sb_train_options *options = self->options;
    SB_TRY(evaluate(self, which, self->subjects[which->split], result));
    sb_progress progress = {self->result->steps - 1, self->steps, .evaluation = result, .split = which->title};
    *goes_on &= !options->on_progress || options->on_progress(options->context, &progress);
    return SB_OK;
}

static bool is_due(const sb_training *self, int64_t every) {
    return every > 0 && self->result->steps % every == 0;
}

// 0 without early stopping.
static int64_t validation_interval(const sb_training *self) {
    const sb_stopping *stopping = &self->config->stopping;
    return stopping->patience == 0 ? 0 : stopping->every > 0 ? stopping->every : self->sampler.steps_per_epoch;
}

// The last weights may be the best too. If the run is taken further they do not count, and its checkpoint is without.
static sb_status weigh(sb_training *self, const sb_evaluation *evaluation) {
    const sb_stopping *stopping = &self->config->stopping;
    int64_t steps = self->result->steps, every = validation_interval(self);
    if (stopping->patience == 0 || (!is_due(self, every) && steps < self->steps))
        return SB_OK;
    SB_TRY(sb_best_consider(&self->best, stopping, &self->config->graph, &self->trainer.runner, steps,
                            evaluation->value[stopping->metric]));
    self->result->stopped_early =
        is_due(self, every) && steps < self->config->steps && steps - self->best.steps >= stopping->patience * every;
    return SB_OK;
}

sb_status sb_assess(sb_training *self, bool *goes_on) {
    sb_train_result *result = self->result;
    if (self->options->inspector)
        return SB_OK;
    bool is_last = result->steps == self->steps, tests = is_last || is_due(self, self->config->eval_every);
    if (self->dataset.split[SB_VALIDATION_SPLIT].count > 0 && (tests || is_due(self, validation_interval(self)))) {
        sb_evaluation evaluation;
        SB_TRY(evaluate_and_report(self, &validation, &evaluation, goes_on));
        SB_TRY(weigh(self, &evaluation));
    }
    return tests || result->stopped_early ? evaluate_and_report(self, &test, &result->evaluation, goes_on) : SB_OK;
}

sb_status sb_return_to_best(sb_training *self) {
    if (self->best.steps == 0)
        return SB_OK;
    SB_TRY(sb_best_restore(&self->best, &self->config->graph, &self->trainer.runner));
    self->result->best_steps = self->best.steps;
    const char *subject = sb_arena_format(&self->config->arena, "%s after %lld steps", self->subjects[SB_TEST_SPLIT],
                                          (long long)self->best.steps);
    return evaluate(self, &test_of_best, subject, &self->result->evaluation);
}

sb_evaluation sb_recorded_evaluation(const sb_run *run) {
    const exam *which = run->ending.best_steps > 0 ? &test_of_best : &test;
    sb_evaluation evaluation = {0};
    for (sb_measure measure = 0; measure < SB_MEASURE_COUNT; measure++) {
        const sb_metric_record *metric = sb_run_find_metric(run, run->steps - 1, name_of(which, measure).text);
        if (metric)
            sb_set_measure(&evaluation, measure, metric->value);
    }
    return evaluation;
}
