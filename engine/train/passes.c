// The passes of a training: which kind each batch needs, the planned ones that are kept, and running them on a batch.
#include <stdio.h>

#include "engine/kernels/transfer.h"
#include "engine/train/detection.h"

static sb_pass_kind on_canvas(const sb_trainer *trainer, const sb_batch *batch, int64_t first, sb_pass_kind kind) {
    if (!trainer->config->graph.detector)
        return kind;
    kind.batch_canvas[0] = batch->rows;
    kind.batch_canvas[1] = batch->columns;
    for (int64_t i = first; i < first + (kind.samples > 0 ? kind.samples : batch->count); i++) {
        kind.canvas[0] = sb_max(kind.canvas[0], sb_round_up(batch->extents[i].rows, SB_CANVAS_MULTIPLE));
        kind.canvas[1] = sb_max(kind.canvas[1], sb_round_up(batch->extents[i].columns, SB_CANVAS_MULTIPLE));
    }
    return kind;
}

sb_pass_kind sb_shard_kind(const sb_trainer *trainer, const sb_batch *batch, int64_t shard) {
    int64_t first = sb_shard_start(trainer, batch->count, shard),
            end = sb_shard_start(trainer, batch->count, shard + 1);
    return on_canvas(trainer, batch, first,
                     (sb_pass_kind){end - first, batch->count, .training = true, .keeps_statistics = shard == 0});
}

sb_pass_kind sb_batch_kind(const sb_trainer *trainer, const sb_batch *batch) {
    return on_canvas(trainer, batch, 0, (sb_pass_kind){.batch_samples = batch->count});
}

sb_pass_kind sb_test_kind(const sb_trainer *trainer, const sb_batch *batch) {
    return on_canvas(trainer, batch, 0, (sb_pass_kind){.samples = batch->count});
}

static bool same_kind(const sb_pass_kind *a, const sb_pass_kind *b) {
    return a->samples == b->samples && a->batch_samples == b->batch_samples && a->training == b->training &&
           a->keeps_statistics == b->keeps_statistics && memcmp(a->canvas, b->canvas, sizeof a->canvas) == 0 &&
           memcmp(a->batch_canvas, b->batch_canvas, sizeof a->canvas) == 0;
}

static sb_status prepare(sb_trainer *trainer, sb_pass *pass) {
    SB_TRY(sb_write_pass(&trainer->config->graph, pass));
    sb_status status = sb_runner_prepare(&trainer->runner, &pass->program);
    if (status != SB_NO_MEMORY || !trainer->memory)
        return status;
    return SB_FAIL(status, "a canvas of %lldx%lld does not fit: %s. Give the run more memory, and --resume it",
                   (long long)pass->kind.canvas[0], (long long)pass->kind.canvas[1], sb_last_error());
}

sb_status sb_trainer_pass(sb_trainer *trainer, sb_pass_kind kind, sb_pass **pass) {
    sb_cached_pass *oldest = trainer->passes;
    for (sb_cached_pass *cached = trainer->passes; cached < trainer->passes + trainer->pass_count; cached++) {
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
    SB_TRY(prepare(trainer, *pass));
    oldest->last_used = ++trainer->uses;
    return SB_OK;
}

sb_status sb_plan_passes(sb_trainer *trainer, const sb_batch *batch) {
    sb_pass *pass;
    for (int64_t shard = 0; shard < sb_shard_count(trainer, batch->count); shard++)
        SB_TRY(sb_trainer_pass(trainer, sb_shard_kind(trainer, batch, shard), &pass));
    return sb_trainer_pass(trainer, sb_batch_kind(trainer, batch), &pass);
}

bool sb_meet_kind(sb_trainer *trainer, const sb_pass_kind *kind, int64_t shard) {
    char key[96];
    snprintf(key, sizeof key, "%lld of %lld, %d, shard %lld", (long long)kind->samples, (long long)kind->batch_samples,
             kind->keeps_statistics, (long long)shard);
    if (sb_entries_find(&trainer->kinds_met, key))
        return true;
    sb_entries_add(&trainer->arena, &trainer->kinds_met, (sb_entry){sb_arena_copy(&trainer->arena, key), ""});
    return false;
}

sb_status sb_trainer_take_batch(sb_trainer *trainer, const sb_batch *batch) {
    const sb_backend *backend = trainer->runner.backend;
    const sb_graph *graph = &trainer->config->graph;
    void *labels = graph->detector ? (void *)batch->boxes : batch->labels;
    if (!backend->memory) {
        trainer->images = batch->images;
        trainer->labels = labels;
        return SB_OK;
    }
    int64_t bytes = batch->count * SB_ELEMENT_BYTES;
    int64_t sample_floats = batch->rows * batch->columns * graph->nodes[SB_INPUT_NODE].shape.size[2];
    SB_TRY(sb_device_copy(backend, trainer->labels, labels, bytes * sb_shape_count(&graph->nodes[SB_LABEL_NODE].shape),
                          SB_TO_DEVICE));
    return sb_device_copy(backend, trainer->images, batch->images, bytes * sample_floats, SB_TO_DEVICE);
}

sb_status sb_trainer_run_pass(sb_trainer *trainer, sb_pass *pass, const sb_batch *batch, int64_t first) {
    const sb_graph *graph = &trainer->config->graph;
    sb_runner *runner = &trainer->runner;
    if (graph->detector && pass->kind.training)
        SB_TRY(sb_feed_targets(trainer, batch, first, &pass->kind));
    trainer->witness->samples = pass->kind.samples;
    runner->first_sample = first;
    runner->region[SB_REGION_IMAGES] =
        trainer->images + first * batch->rows * batch->columns * graph->nodes[SB_INPUT_NODE].shape.size[2];
    runner->region[SB_REGION_LABELS] = trainer->labels + first * sb_shape_count(&graph->nodes[SB_LABEL_NODE].shape);
    trainer->witness->is_like_earlier = !pass->program.has_run && sb_meet_kind(trainer, &pass->kind, 0);
    sb_status status = sb_runner_run(runner, &pass->program);
    trainer->witness->is_like_earlier = false;
    return status;
}
