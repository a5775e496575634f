#include "engine/train/trainer.h"

#include "base/integers.h"
#include "base/numbers.h"
#include "base/safetensors.h"
#include "engine/kernels/transfer.h"

enum { CACHED_PASSES = 16 };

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
    // All that is planned before the first step must stay until the memory is taken. A detector's shards may all
    // differ.
    int64_t pass_count = CACHED_PASSES + (config->graph.detector ? 2 * config->shards : 0);
    trainer->passes = sb_arena_allocate(&trainer->arena, pass_count, sizeof *trainer->passes);
    SB_TRY(sb_arena_status(&trainer->arena));
    trainer->pass_count = pass_count;
    sb_write_setup(&config->graph, &trainer->setup);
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
    for (int64_t i = 0; i < trainer->pass_count; i++)
        sb_program_release(&trainer->passes[i].pass.program);
    sb_program_release(&trainer->setup);
    sb_program_release(&trainer->add_gradients);
    sb_program_release(&trainer->add_slices);
    sb_program_release(&trainer->total_gradient);
    sb_program_release(&trainer->update.program);
    sb_device_free(trainer->runner.backend, trainer->memory);
    sb_text_release(&trainer->detections);
    sb_arena_release(&trainer->arena);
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
