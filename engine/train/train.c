#include "engine/train/train.h"

#include <stdio.h>

#include "base/files.h"
#include "base/fpu.h"
#include "base/integers.h"
#include "base/text.h"
#include "capture/environment.h"
#include "engine/data/loader.h"
#include "engine/kernels/contract.h"

enum { SUBJECT_DIGITS = 16 };

typedef struct {
    sb_config *config;
    const sb_backend *backend;
    const sb_train_options *options;
    sb_train_result *result;
    int64_t steps, tensors_per_step;

    sb_dataset dataset;
    sb_sampler sampler;
    sb_batch test_batch;
    const char *test_subject;
    sb_loader *loader;
    sb_witness witness;
    sb_trainer trainer;
} run;

static sb_status check_classes(const run *self) {
    const sb_graph *graph = &self->config->graph;
    const sb_node *last = &graph->nodes[graph->node_count - 2];
    if (last->shape.size[0] >= self->dataset.classes)
        return SB_OK;
    return SB_FAIL_AT(sb_schema_place(last->origin, "features"), last->path,
                      "the model ends with %lld scores, but the data has %lld classes", (long long)last->shape.size[0],
                      (long long)self->dataset.classes);
}

static sb_status check_smallest_shard(const run *self) {
    const sb_config *config = self->config;
    int64_t step = sb_min(config->steps, self->sampler.steps_per_epoch) - 1,
            batch = sb_batch_samples(&self->sampler, step);
    int64_t smallest = sb_max(batch / config->shards, 1);
    for (const sb_node *node = config->graph.nodes; node < config->graph.nodes + config->graph.node_count; node++)
        if (smallest < node->fewest_samples)
            return SB_FAIL_AT(node->origin, node->path,
                              "needs %lld samples in each shard, but a batch of %lld leaves one with %lld; %s",
                              (long long)node->fewest_samples, (long long)batch, (long long)smallest,
                              self->sampler.batch_size / config->shards >= node->fewest_samples
                                  ? "set data.drop_last to skip each epoch's short batch"
                                  : "raise train.batch_size, or lower train.shards");
    return SB_OK;
}

sb_status sb_check_place(sb_config *config, const char *option, const char *place) {
    const sb_graph *graph = &config->graph;
    const char **places =
        sb_arena_allocate(&config->arena, graph->node_count + graph->parameter_count + 1, sizeof(char *));
    if (!places)
        return SB_NO_MEMORY;
    int64_t count = 0;
    places[count++] = "batch";
    for (int64_t i = SB_FIRST_LAYER; i < graph->node_count; i++)
        places[count++] = graph->nodes[i].name;
    for (int64_t i = 0; i < graph->parameter_count; i++)
        if (!graph->parameters[i]->is_buffer)
            places[count++] = graph->parameters[i]->name;
    if (config->clip_norm > 0)
        places[count++] = "gradient";
    if (sb_word_index(place, places) >= 0)
        return SB_OK;
    return SB_FAIL(SB_INVALID, "%s: no layer or weight is called '%s'; %s", option, place,
                   sb_suggest(place, places).text);
}

static sb_status check_dumps(const run *self) {
    for (int i = 0; i < self->options->dump_count; i++) {
        const sb_dump *dump = &self->options->dumps[i];
        if (dump->step >= self->steps)
            return SB_FAIL(SB_INVALID, "--dump: there is no step %lld; the last is %lld", (long long)dump->step,
                           (long long)self->steps - 1);
        SB_TRY(sb_check_place(self->config, "--dump", dump->place));
    }
    return SB_OK;
}

// Every kernel is chosen and all memory is taken before the first step.
static sb_status plan(run *self) {
    sb_trainer *trainer = &self->trainer;
    const sb_train_options *options = self->options;
    int64_t full = sb_batch_samples(&self->sampler, 0);
    int64_t last = sb_batch_samples(&self->sampler, sb_min(self->steps, self->sampler.steps_per_epoch) - 1);
    SB_TRY(sb_trainer_start(trainer, self->config, self->backend, options->pinned, &self->witness));
    trainer->nudge = options->nudge;
    trainer->memory_limit = options->memory_limit;
    SB_TRY(sb_plan_step(trainer, full));
    SB_TRY(sb_plan_step(trainer, last));
    if (!options->inspector)
        SB_TRY(sb_plan_evaluation(trainer, &self->sampler));
    SB_TRY(sb_trainer_count_tensors(trainer, full, &self->tensors_per_step));
    SB_TRY(sb_trainer_allocate(trainer, self->sampler.batch_size));
    return options->on_notice ? sb_report_choices(trainer, options->on_notice, options->context) : SB_OK;
}

static sb_status prepare(run *self) {
    sb_config *config = self->config;
    const sb_train_options *options = self->options;
    self->steps = options->stop_at > 0 ? sb_min(options->stop_at, config->steps) : config->steps;
    SB_TRY(sb_dataset_load(&config->data, &self->dataset));
    SB_TRY(sb_sampler_start(&self->sampler, &config->data, &self->dataset, config->batch_size, (uint64_t)config->seed));
    SB_TRY(sb_graph_build(&config->arena, &config->graph, self->dataset.sample, (uint64_t)config->seed));
    SB_TRY(check_classes(self));
    SB_TRY(check_smallest_shard(self));
    SB_TRY(check_dumps(self));
    if (options->inspector)
        SB_TRY(options->inspector->begin(options->inspector->context, &self->dataset));
    if (options->detail.first >= self->steps)
        return SB_FAIL(SB_INVALID, "--detail: there is no step %lld; the last is %lld",
                       (long long)options->detail.first, (long long)self->steps - 1);

    sb_digest subject;
    SB_TRY(sb_test_digest(&self->sampler, &subject));
    self->test_subject = sb_arena_format(&config->arena, "%.*s", SUBJECT_DIGITS, sb_digest_hex(&subject).text);
    SB_TRY(sb_batch_allocate(&self->sampler, &self->test_batch));

    self->witness = (sb_witness){.mailbox.backend = self->backend,
                                 .inspector = options->inspector,
                                 .dumps = options->dumps,
                                 .dump_count = options->dump_count,
                                 .dump_stem = options->stem ? options->stem : "run",
                                 .replaces_files = options->replace,
                                 .names_shards = config->shards > 1};
    SB_TRY(plan(self));
    return sb_loader_create(&self->sampler, (int)config->data.workers, self->steps, &self->loader);
}

static sb_status open_run_file(run *self) {
    sb_config *config = self->config;
    const sb_train_options *options = self->options;
    sb_detail_text detail = sb_detail_format(&options->detail);
    sb_data_record data[SB_SPLIT_COUNT * 2];
    memcpy(data, self->dataset.records, sizeof data);
    sb_run_header header = {.source = "engine",
                            .step_rule = "one batch and one update of the weights, counted from 0",
                            .mode = sb_mode_names[options->mode],
                            .numerics = SB_NUMERICS_VERSION,
                            .detail = detail.text,
                            .planned_steps = config->steps,
                            .stop_at = options->stop_at,
                            .config = config->resolved,
                            .data = data,
                            .data_count = SB_COUNT(data)};
    self->backend->describe(self->backend, &config->arena, &header.environment);
    if (options->pinned)
        sb_entries_add(
            &config->arena, &header.environment,
            (sb_entry){"kernels_from", sb_digest_hex(&options->pinned->digest).text, SB_ROLE_PLACEMENT, NULL});
    sb_describe_machine(&config->arena, &header.environment);
    sb_graph_list_streams(&config->graph, &config->arena, &header.seeds);
    sb_sampler_list_streams(&self->sampler, (uint64_t)config->seed, &config->arena, &header.seeds);
    SB_TRY(sb_arena_status(&config->arena));
    sb_writer_options how = {
        .replace = options->replace, .small = options->detail.level == SB_DETAIL_STEPS, .onlooker = options->onlooker};
    SB_TRY(sb_writer_create(options->run_path, how, &header, &self->witness.writer));
    if (options->replace && options->stem) // should this run fail, the last one's weights must not pass for its own
        remove(sb_safetensors_path(&config->arena, options->stem, true));
    return SB_OK;
}

static sb_status evaluate(run *self, int64_t step) {
    sb_writer *writer = self->witness.writer;
    sb_evaluation *result = &self->result->evaluation;
    if (writer) // evaluating may take long, and a kill meanwhile should lose nothing
        SB_TRY(sb_writer_flush(writer));
    SB_TRY(sb_evaluate(&self->trainer, &self->sampler, &self->test_batch, result));
    if (!writer)
        return SB_OK;
    SB_TRY(sb_writer_add_metric(writer, &(sb_metric_record){step, "accuracy", result->accuracy, self->test_subject}));
    return sb_writer_add_metric(writer, &(sb_metric_record){step, "test_loss", result->loss, self->test_subject});
}

static bool report(const run *self, const sb_evaluation *evaluation) {
    const sb_step_record *record = &self->witness.record;
    sb_progress progress = {record->step, self->steps, record->loss, record->lr, evaluation};
    return !self->options->on_progress || self->options->on_progress(self->options->context, &progress);
}

// Returns SB_OK also when interrupted.
static sb_status take_steps(run *self, sb_run_state *state) {
    sb_train_result *result = self->result;
    int64_t every = self->config->eval_every;
    for (int64_t step = 0; step < self->steps; step++) {
        sb_witness_begin_step(&self->witness, step, sb_detail_at(&self->options->detail, step, self->tensors_per_step));
        SB_TRY(sb_train_step(&self->trainer, sb_loader_next(self->loader)));
        result->steps = step + 1;
        result->loss = self->witness.record.loss;
        result->digest = self->witness.record.chain;

        bool last = result->steps == self->steps, goes_on = report(self, NULL);
        if (!self->options->inspector && (last || (goes_on && every > 0 && result->steps % every == 0))) {
            SB_TRY(evaluate(self, step));
            goes_on = report(self, &result->evaluation);
        }
        if (sb_writer_has_enough(self->witness.writer))
            break;
        if (!goes_on && !last) {
            *state = SB_RUN_INTERRUPTED;
            return SB_OK;
        }
    }
    *state = SB_RUN_COMPLETE;
    return SB_OK;
}

static sb_status save_weights(run *self, sb_digest_text *hex) {
    const char *stem = self->options->stem;
    const char *path = stem ? sb_safetensors_path(&self->config->arena, stem, self->options->replace) : NULL;
    sb_digest digest;
    SB_TRY(sb_arena_status(&self->config->arena));
    SB_TRY(sb_save_weights(&self->trainer, path, &digest));
    snprintf(self->result->weights_path, sizeof self->result->weights_path, "%s", path ? path : "");
    *hex = sb_digest_hex(&digest);
    return SB_OK;
}

static sb_status train(run *self) {
    SB_TRY(prepare(self));
    if (self->options->run_path)
        SB_TRY(open_run_file(self));

    sb_digest_text weights = {""};
    sb_run_ending ending = {.reason = "", .weights_sha256 = weights.text};
    sb_status status = take_steps(self, &ending.state);
    if (status == SB_OK)
        status = save_weights(self, &weights);

    char failure[SB_ERROR_CAPACITY];
    if (status != SB_OK) {
        snprintf(failure, sizeof failure, "%s", sb_last_error());
        ending.state = SB_RUN_FAILED;
        ending.reason = sb_anonymous_path(&self->config->arena, failure);
    }
    sb_status closed = self->witness.writer ? sb_writer_finish(self->witness.writer, &ending) : SB_OK;
    if (closed == SB_OK)
        self->result->state = ending.state;
    return status == SB_OK ? closed : SB_FAIL(status, "%s", failure); // the first failure is the one to tell
}

sb_status sb_train(sb_config *config, const sb_backend *backend, const sb_train_options *options,
                   sb_train_result *result) {
    *result = (sb_train_result){0};
    run *self = sb_allocate(1, sizeof *self);
    if (!self)
        return SB_NO_MEMORY;
    self->config = config;
    self->backend = backend;
    self->options = options;
    self->result = result;

    sb_fpu_state found = sb_fpu_enter();
    sb_status status = train(self);
    sb_fpu_leave(found);

    sb_loader_destroy(self->loader);
    sb_writer_destroy(self->witness.writer);
    sb_trainer_release(&self->trainer);
    sb_witness_release(&self->witness);
    sb_batch_release(&self->test_batch);
    sb_dataset_release(&self->dataset);
    sb_free(self);
    return status;
}
