#include "engine/train/trainer.h"

#include "base/integers.h"
#include "base/numbers.h"
#include "base/safetensors.h"
#include "engine/kernels/transfer.h"

void sb_write_gradient_addition(sb_program *program, int64_t floats) {
    sb_value sum = sb_in_region(SB_REGION_GRADIENTS, 0, SB_F32, SB_SHAPE(floats), NULL), other = sum;
    other.buffer = SB_REGION_OTHER_GRADIENTS;
    sb_begin_op(program, SB_PHASE_REDUCE, "sum_shards", "gradient", "");
    sb_map_into(program, SB_FORMULA_add, SB_LIST(sum, other), NULL, SB_LIST(sum));
}

// The sum over shards is on record once, when it is complete, so its partial sums have no names.
static void write_gradient_sum(sb_trainer *trainer) {
    const sb_graph *graph = &trainer->config->graph;
    sb_write_gradient_addition(&trainer->add_gradients, graph->weight_floats);
    sb_program *program = &trainer->total_gradient;
    for (int64_t i = 0; i < graph->parameter_count; i++) {
        const sb_parameter *weight = graph->parameters[i];
        if (weight->is_buffer)
            continue;
        sb_value gradient = sb_parameter_gradient(weight);
        sb_begin_op(program, SB_PHASE_REDUCE, "sum_shards", weight->name, "");
        if (trainer->config->shards == 1) { // with more, the shards' own are gone by now
            gradient.name = sb_arena_format(&program->arena, "%s.grad", weight->name);
            sb_note_input(program, gradient);
        }
        sb_name_output(program, gradient, sb_total_gradient_name(program, weight), SB_PART_GRADIENTS);
    }
}

static void describe_settings(sb_trainer *trainer) {
    const sb_config *config = trainer->config;
    trainer->settings[0] = trainer->settings[1] = config->optimizer.settings;
    if (config->clip_norm == 0)
        return;
    sb_number_text bound = sb_format_real(config->clip_norm);
    trainer->settings[0] = sb_arena_format(&trainer->arena, "%s clip_norm=%s", config->optimizer.settings, bound.text);
    trainer->settings[1] =
        sb_arena_format(&trainer->arena, "%s %sclip_norm=%s", config->optimizer.settings, SB_IDLE_MARK, bound.text);
}

sb_status sb_trainer_start(sb_trainer *trainer, const sb_config *config, const sb_backend *backend,
                           const sb_run *pinned, sb_witness *witness) {
    trainer->config = config;
    trainer->witness = witness;
    trainer->slot_floats = sb_round_up(config->graph.weight_floats, SB_ALIGNMENT / SB_ELEMENT_BYTES);
    trainer->runner = (sb_runner){.backend = backend,
                                  .pinned = pinned,
                                  .preview = sb_witness_preview,
                                  .observe = sb_witness_observe,
                                  .observer_context = witness};
    trainer->shard_losses = sb_arena_allocate(&trainer->arena, config->shards, sizeof *trainer->shard_losses);
    SB_TRY(sb_write_setup(&config->graph, &trainer->setup));
    write_gradient_sum(trainer);
    sb_write_update(&config->optimizer, config->clip_norm, &config->graph, &trainer->update);
    describe_settings(trainer);

    sb_program *programs[] = {&trainer->setup, &trainer->add_gradients, &trainer->total_gradient,
                              &trainer->update.program};
    for (int i = 0; i < SB_COUNT(programs); i++)
        SB_TRY(sb_runner_prepare(&trainer->runner, programs[i]));
    return sb_arena_status(&trainer->arena);
}

void sb_trainer_release(sb_trainer *trainer) {
    for (int i = 0; i < SB_CACHED_PASSES; i++)
        sb_program_release(&trainer->passes[i].pass.program);
    sb_program_release(&trainer->setup);
    sb_program_release(&trainer->add_gradients);
    sb_program_release(&trainer->add_slices);
    sb_program_release(&trainer->total_gradient);
    sb_program_release(&trainer->update.program);
    sb_device_free(trainer->runner.backend, trainer->memory);
    sb_arena_release(&trainer->arena);
}

static void write_batch(const sb_graph *graph, sb_pass *pass) {
    sb_begin_op(&pass->program, SB_PHASE_DATA, "load", "batch", "");
    for (int64_t node = 0; node < SB_FIRST_LAYER; node++) {
        sb_value source = sb_source_value(graph, node, pass->kind.batch_samples);
        sb_name_output(&pass->program, source, source.name, SB_PART_INPUTS);
    }
}

static bool same_kind(const sb_pass_kind *a, const sb_pass_kind *b) {
    return a->samples == b->samples && a->batch_samples == b->batch_samples && a->training == b->training &&
           a->keeps_statistics == b->keeps_statistics;
}

sb_status sb_trainer_pass(sb_trainer *trainer, sb_pass_kind kind, sb_pass **pass) {
    sb_cached_pass *oldest = trainer->passes;
    for (sb_cached_pass *cached = trainer->passes; cached < trainer->passes + SB_CACHED_PASSES; cached++) {
        if (cached->last_used > 0 && same_kind(&cached->pass.kind, &kind)) {
            cached->last_used = ++trainer->uses;
            *pass = &cached->pass;
            return SB_OK;
        }
        oldest = cached->last_used < oldest->last_used ? cached : oldest;
    }
    sb_program_release(&oldest->pass.program);
    *oldest = (sb_cached_pass){.pass.kind = kind};
    *pass = &oldest->pass;
    if (kind.samples == 0)
        write_batch(&trainer->config->graph, *pass);
    else
        SB_TRY(sb_write_pass(&trainer->config->graph, *pass));
    SB_TRY(sb_runner_prepare(&trainer->runner, &oldest->pass.program));
    oldest->last_used = ++trainer->uses;
    return SB_OK;
}

sb_status sb_trainer_take_batch(sb_trainer *trainer, const sb_batch *batch) {
    const sb_backend *backend = trainer->runner.backend;
    if (!backend->memory) {
        trainer->images = batch->images;
        trainer->labels = batch->labels;
        return SB_OK;
    }
    int64_t bytes = batch->count * SB_ELEMENT_BYTES;
    SB_TRY(sb_device_copy(backend, trainer->labels, batch->labels, bytes, SB_TO_DEVICE));
    return sb_device_copy(backend, trainer->images, batch->images, bytes * sb_sample_floats(trainer), SB_TO_DEVICE);
}

sb_status sb_trainer_run_pass(sb_trainer *trainer, sb_pass *pass, int64_t first) {
    sb_runner *runner = &trainer->runner;
    trainer->witness->samples = pass->kind.samples;
    runner->first_sample = first;
    runner->region[SB_REGION_IMAGES] = trainer->images + first * sb_sample_floats(trainer);
    runner->region[SB_REGION_LABELS] = trainer->labels + first;
    return sb_runner_run(runner, &pass->program);
}

static int64_t count_outputs(const sb_program *program) {
    int64_t count = 0;
    for (int64_t i = 0; i < program->op_count; i++)
        count += program->ops[i].output_count;
    return count;
}

sb_status sb_trainer_count_tensors(sb_trainer *trainer, int64_t batch_samples, int64_t *count) {
    int64_t shards = trainer->config->shards;
    sb_pass *pass;
    SB_TRY(sb_trainer_pass(trainer, sb_shard_kind(trainer, batch_samples, 0), &pass));
    *count = shards * count_outputs(&pass->program) + count_outputs(&trainer->total_gradient) +
             count_outputs(&trainer->update.program);
    return SB_OK;
}

sb_status sb_trainer_count_letters(sb_trainer *trainer, int64_t batch_samples, int64_t *count) {
    SB_TRY(sb_trainer_count_tensors(trainer, batch_samples, count));
    int64_t batch_tensors = SB_FIRST_LAYER, losses = trainer->config->shards, clip_factors = 1;
    *count += count_outputs(&trainer->setup) + batch_tensors + losses + clip_factors;
    return SB_OK;
}

sb_status sb_save_weights(sb_trainer *trainer, const char *path, sb_digest *digest) {
    const sb_graph *graph = &trainer->config->graph;
    sb_named_tensor *tensors = sb_arena_allocate(&trainer->arena, graph->parameter_count, sizeof *tensors);
    if (!tensors)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < graph->parameter_count; i++) {
        sb_value value = sb_parameter_value(graph->parameters[i]);
        if (value.tensor.shape.rank == 4)
            value = sb_permuted(value, (const int[]){0, 3, 1, 2});
        tensors[i] = (sb_named_tensor){value.name, sb_runner_tensor(&trainer->runner, &trainer->setup, value)};
        SB_TRY(sb_fetch_tensor(trainer->runner.backend, &trainer->arena, &tensors[i].tensor));
    }
    return sb_safetensors_write(path, tensors, (int)graph->parameter_count, digest);
}
