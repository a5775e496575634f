// All that a training works out and checks before it touches a file.
#include "base/bits.h"
#include "base/files.h"
#include "base/integers.h"
#include "base/text.h"
#include "engine/train/detection.h"
#include "engine/train/training.h"

enum { SUBJECT_DIGITS = 16 };

static sb_status check_classes(const sb_training *self) {
    const sb_graph *graph = &self->config->graph;
    const sb_node *last = &graph->nodes[graph->node_count - 2];
    if (graph->detector || last->shape.size[0] >= self->dataset.classes)
        return SB_OK;
    return SB_FAIL_AT(sb_schema_place(last->origin, "features"), last->path,
                      "the model ends with %lld scores, but the data has %lld classes", (long long)last->shape.size[0],
                      (long long)self->dataset.classes);
}

static sb_status check_validation(const sb_training *self) {
    const sb_samples *split = &self->dataset.split[SB_VALIDATION_SPLIT];
    const sb_yaml *origin = sb_schema_place(self->config->train_origin, "early_stopping");
    if (split->count == 0)
        return SB_FAIL_AT(
            origin, "train.early_stopping",
            "needs samples to validate on; hold out a share of the training data, as with data.validation: 0.1");
    sb_coco_precision precision = {0};
    if (self->dataset.task == SB_DETECTION)
        SB_TRY(sb_coco_evaluate(&split->truth, NULL, 0, &precision));
    if (precision.ap < 0)
        return SB_FAIL_AT(origin, "train.early_stopping",
                          "needs boxes to validate on, and the %lld held-out images have none; hold out more",
                          (long long)split->count);
    return SB_OK;
}

static sb_status check_smallest_shard(const sb_training *self) {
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

static sb_status check_dumps(const sb_training *self) {
    for (int i = 0; i < self->options->dump_count; i++) {
        const sb_dump *dump = &self->options->dumps[i];
        if (dump->step >= self->steps)
            return SB_FAIL(SB_INVALID, "--dump: there is no step %lld; the last is %lld", (long long)dump->step,
                           (long long)self->steps - 1);
        SB_TRY(sb_check_place(self->config, "--dump", dump->place));
    }
    return SB_OK;
}

// The file's digest joins the config, where all that compares experiments finds it.
static sb_status open_weights(sb_training *self) {
    sb_config *config = self->config;
    const sb_train_options *options = self->options;
    const char *path = config->model.weights;
    if (!path)
        return SB_OK;
    if (options->replace && options->stem &&
        sb_is_same_file(path, sb_safetensors_path(&config->arena, options->stem, true)))
        return SB_FAIL(SB_INVALID,
                       "--force would overwrite %s, which is model.weights; give the run another name with -o", path);
    SB_TRY(sb_pretrained_open(&config->arena, &config->model, &config->graph, &self->pretrained));
    sb_entries_add(
        &config->arena, &config->resolved,
        (sb_entry){"model.weights_sha256", sb_digest_hex(&self->pretrained.digest).text, SB_ROLE_WEIGHTS, NULL});
    SB_TRY(sb_arena_status(&config->arena));
    sb_entry *place = config->resolved.items + config->resolved.count - 1, digest = *place;
    for (; !sb_equal(place[-1].key, "model.weights"); place--) // beside the path, for people
        place[0] = place[-1];
    *place = digest;
    return SB_OK;
}

// Other rules for picking detections evaluate another thing.
static void add_decoding(const sb_decode_settings *decoding, sb_digest *subject) {
    sb_sha256 sha = sb_sha256_start();
    sb_sha256_add(&sha, subject, sizeof *subject);
    sb_sha256_add_integer(&sha, sb_double_bits(decoding->score_threshold));
    sb_sha256_add_integer(&sha, sb_double_bits(decoding->nms_overlap));
    sb_sha256_add_integer(&sha, (uint64_t)decoding->candidates);
    sb_sha256_add_integer(&sha, (uint64_t)decoding->detections);
    *subject = sb_sha256_finish(&sha);
}

static sb_status name_subjects(sb_training *self) {
    for (sb_data_split split = SB_TEST_SPLIT; split <= SB_VALIDATION_SPLIT; split++) {
        sb_digest subject = sb_test_digest(&self->sampler, split);
        if (self->config->graph.detector)
            add_decoding(&self->config->graph.detector->decoding, &subject);
        self->subjects[split] =
            sb_arena_format(&self->config->arena, "%.*s", SUBJECT_DIGITS, sb_digest_hex(&subject).text);
    }
    return sb_arena_status(&self->config->arena);
}

static sb_status name_checkpoints(sb_training *self) {
    const sb_train_options *options = self->options;
    const char *run_path = options->repeated ? options->repeated->path : options->run_path;
    if (!run_path)
        return SB_OK;
    sb_digest experiment = sb_digest_experiment(self->config, &self->dataset, options->mode);
    SB_TRY(sb_checkpoint_folder_start(&self->checkpoints, run_path, experiment));
    if (options->checkpoints && sb_path_exists(self->checkpoints.path) && !sb_is_folder(self->checkpoints.path))
        return SB_FAIL(SB_INVALID, "%s is in the way of the folder for checkpoints", self->checkpoints.path);
    return SB_OK;
}

static sb_status meet_ranks(sb_training *self) {
    self->crew = (sb_crew){self->options->ranks, self->options->mode, self->steps};
    self->trainer.crew = &self->crew;
    self->witness.reports = !sb_leads(self->options->ranks);
    return sb_crew_meet(&self->crew, self->config, &self->dataset, self->backend);
}

sb_status sb_prepare_training(sb_training *self) {
    sb_config *config = self->config;
    const sb_train_options *options = self->options;
    self->steps = options->stop_at > 0 ? sb_min(options->stop_at, config->steps) : config->steps;
    if (options->ranks)
        SB_TRY(sb_check_rank_count(config, options->ranks));
    if (options->run_path) // before this run competes with that one for memory, or holds up its commits by reading
        SB_TRY(sb_check_no_writer(options->run_path));
    sb_data_listener listener = {sb_leads(options->ranks) ? options->on_notice : NULL, options->context};
    SB_TRY(sb_dataset_load(&config->data, (uint64_t)config->seed, listener, &self->dataset));
    if (config->stopping.patience > 0)
        SB_TRY(check_validation(self));
    SB_TRY(sb_sampler_start(&self->sampler, &config->data, &self->dataset, config->batch_size, (uint64_t)config->seed));
    SB_TRY(sb_build_model(&config->arena, &config->model, &self->dataset, (uint64_t)config->seed, &config->graph));
    SB_TRY(check_classes(self));
    SB_TRY(sb_check_groups(&config->arena, &config->optimizer, &config->graph));
    SB_TRY(open_weights(self));
    if (!config->graph.detector) // whose canvases are checked as they are planned
        SB_TRY(check_smallest_shard(self));
    SB_TRY(check_dumps(self));
    if (options->inspector)
        SB_TRY(options->inspector->begin(options->inspector->context, &self->dataset));
    if (options->detail.first >= self->steps)
        return SB_FAIL(SB_INVALID, "--detail: there is no step %lld; the last is %lld",
                       (long long)options->detail.first, (long long)self->steps - 1);

    SB_TRY(name_subjects(self));
    if (config->stopping.patience > 0 && !options->inspector && sb_leads(options->ranks))
        SB_TRY(sb_best_allocate(&self->best, &config->graph));

    self->witness = (sb_witness){.mailbox.backend = self->backend,
                                 .inspector = options->inspector,
                                 .dumps = options->dumps,
                                 .dump_count = options->dump_count,
                                 .dump_stem = options->stem ? options->stem : "run",
                                 .replaces_files = options->replace,
                                 .names_shards = config->shards > 1};
    self->witness.lists_few_kernels = options->mode == SB_MODE_EXACT && options->detail.level == SB_DETAIL_STEPS;
    SB_TRY(name_checkpoints(self));
    return options->ranks ? meet_ranks(self) : SB_OK;
}

// An epoch's first and last batch have all the numbers of samples that there are.
static sb_status plan_steps(sb_training *self, sb_epoch_order *order, sb_batch *outline) {
    const sb_sampler *sampler = &self->sampler;
    SB_TRY(sb_epoch_order_allocate(sampler, order));
    SB_TRY(sb_batch_allocate(sampler, outline));
    const int64_t steps[] = {0, sb_min(self->steps, sampler->steps_per_epoch) - 1};
    for (int i = 0; i < SB_COUNT(steps); i++) {
        sb_outline_training_batch(sampler, steps[i], order, outline);
        SB_TRY(sb_plan_step(&self->trainer, outline));
    }
    bool evaluates = !self->options->inspector;
    if (self->config->graph.detector)
        return sb_plan_canvases(&self->trainer, sampler, self->steps, evaluates);
    return evaluates ? sb_plan_evaluation(&self->trainer, sampler) : SB_OK;
}

sb_status sb_plan_training(sb_training *self) {
    sb_trainer *trainer = &self->trainer;
    const sb_train_options *options = self->options;
    SB_TRY(sb_trainer_start(trainer, self->config, self->backend, options->pinned, &self->witness));
    trainer->nudge = options->nudge;
    trainer->memory_limit = options->memory_limit;
    sb_epoch_order order = {0};
    sb_batch outline = {0};
    sb_status status = plan_steps(self, &order, &outline);
    sb_free(order.samples);
    sb_batch_release(&outline);
    SB_TRY(status);
    SB_TRY(sb_trainer_allocate(trainer, self->sampler.batch_size));
    SB_TRY(sb_pretrained_load(&self->pretrained, &self->config->graph, &trainer->runner));
    sb_pretrained_close(&self->pretrained);
    return SB_OK;
}
