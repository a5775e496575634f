// The measures on a split. In exact mode they depend neither on the batch size nor on how ranks share the split: a
// classifier's scores for a sample do not depend on the batch round it, and its losses are added one by one in float64.
#include "base/integers.h"
#include "engine/data/loader.h"
#include "engine/kernels/transfer.h"
#include "engine/train/crew/crew.h"
#include "engine/train/detection.h"

typedef struct {
    float loss;
    int32_t rank;
} mark;

// How many classes come before the label. The lowest class wins a tie, and a NaN on either side counts against it.
static int32_t rank_of(const float *scores, int64_t classes, int32_t label) {
    int32_t rank = 0;
    for (int64_t i = 0; i < classes; i++)
        rank += i < label ? !(scores[i] < scores[label]) : !(scores[i] <= scores[label]);
    return rank;
}

// No more at a time than a shard has, so that evaluating takes no more memory than training. A detector takes one,
// since the padding that another image brings would reach its outputs.
static int64_t samples_at_a_time(const sb_trainer *trainer, const sb_sampler *sampler, sb_data_split split) {
    int64_t most = trainer->config->graph.detector ? 1 : sb_divide_up(sampler->batch_size, trainer->config->shards);
    return sb_min(most, sampler->dataset->split[split].count);
}

static sb_status plan_split(sb_trainer *trainer, const sb_sampler *sampler, sb_data_split split) {
    int64_t most = samples_at_a_time(trainer, sampler, split);
    if (most == 0)
        return SB_OK;
    int64_t rest = sampler->dataset->split[split].count % most;
    sb_pass *pass;
    SB_TRY(sb_trainer_pass(trainer, (sb_pass_kind){.samples = most}, &pass));
    return rest > 0 ? sb_trainer_pass(trainer, (sb_pass_kind){.samples = rest}, &pass) : SB_OK;
}

sb_status sb_plan_evaluation(sb_trainer *trainer, const sb_sampler *sampler) {
    SB_TRY(plan_split(trainer, sampler, SB_TEST_SPLIT));
    return plan_split(trainer, sampler, SB_VALIDATION_SPLIT);
}

static sb_status mark_batch(sb_trainer *trainer, const sb_samples *split, const sb_batch *batch, sb_arena *arena,
                            sb_text *marks) {
    sb_pass *pass;
    SB_TRY(sb_trainer_take_batch(trainer, batch));
    SB_TRY(sb_trainer_pass(trainer, sb_test_kind(trainer, batch), &pass));
    SB_TRY(sb_trainer_run_pass(trainer, pass, batch, 0));
    if (trainer->config->graph.detector)
        return sb_collect_detections(trainer, pass, &split->truth, batch, arena, marks);
    sb_tensor scores = sb_runner_tensor(&trainer->runner, &pass->program, pass->scores);
    sb_tensor losses = sb_runner_tensor(&trainer->runner, &pass->program, pass->sample_losses);
    SB_TRY(sb_fetch_tensor(trainer->runner.backend, arena, &scores));
    SB_TRY(sb_fetch_tensor(trainer->runner.backend, arena, &losses));
    for (int64_t i = 0; i < batch->count; i++) {
        const float *row = (const float *)scores.data + i * scores.stride[0];
        mark sample = {((const float *)losses.data)[i], rank_of(row, scores.shape.size[1], batch->labels[i])};
        sb_text_append(marks, &sample, sizeof sample);
    }
    return sb_text_status(marks);
}

// This rank's run of the batches that a single process would make.
static sb_status mark_share(sb_trainer *trainer, const sb_sampler *sampler, sb_data_split split, sb_text *marks) {
    sb_seat seat = trainer->crew ? trainer->crew->ranks->seat : (sb_seat){.size = 1};
    int64_t size = samples_at_a_time(trainer, sampler, split);
    int64_t batches = sb_divide_up(sampler->dataset->split[split].count, size);
    int64_t first = sb_part_start(batches, seat.size, seat.rank),
            end = sb_part_start(batches, seat.size, seat.rank + 1);
    sb_text_clear(marks);
    sb_loader *loader;
    SB_TRY(sb_loader_create_for_test(sampler, split, size, first, end, &loader));
    sb_status status = SB_OK;
    for (int64_t i = first; status == SB_OK && i < end; i++) {
        const sb_batch *batch;
        sb_arena arena = {0};
        status = sb_loader_next(loader, &batch);
        if (status == SB_OK)
            status = mark_batch(trainer, &sampler->dataset->split[split], batch, &arena, marks);
        sb_arena_release(&arena);
    }
    sb_loader_destroy(loader);
    return status;
}

static sb_status judge(sb_trainer *trainer, const sb_dataset *dataset, sb_data_split split, const sb_text *shares,
                       int count, sb_evaluation *result) {
    *result = (sb_evaluation){0};
    if (trainer->config->graph.detector)
        return sb_judge_detections(trainer, &dataset->split[split].truth, shares, count, result);
    double right = 0, nearly_right = 0, loss = 0, samples = (double)dataset->split[split].count;
    for (const sb_text *share = shares; share < shares + count; share++) {
        for (int64_t at = 0; at < share->length; at += sizeof(mark)) {
            mark sample;
            memcpy(&sample, share->bytes + at, sizeof sample);
            right += sample.rank == 0;
            nearly_right += sample.rank < SB_TOP_CLASSES;
            loss += sample.loss;
        }
    }
    sb_set_measure(result, SB_ACCURACY, right / samples);
    sb_set_measure(result, SB_LOSS, loss / samples);
    if (dataset->classes > SB_TOP_CLASSES) // or else it says nothing
        sb_set_measure(result, SB_TOP5, nearly_right / samples);
    return SB_OK;
}

sb_status sb_evaluate(sb_trainer *trainer, const sb_sampler *sampler, sb_data_split split, sb_evaluation *result) {
    sb_crew *crew = trainer->crew;
    if (crew) {
        SB_TRY(sb_order_evaluation(trainer, split));
        SB_TRY(mark_share(trainer, sampler, split, &crew->texts[crew->ranks->seat.rank]));
        SB_TRY(sb_ranks_gather(crew->ranks, crew->texts));
        return sb_leads(crew->ranks)
                   ? judge(trainer, sampler->dataset, split, crew->texts, crew->ranks->seat.size, result)
                   : SB_OK;
    }
    sb_text marks = {0};
    sb_status status = mark_share(trainer, sampler, split, &marks);
    if (status == SB_OK)
        status = judge(trainer, sampler->dataset, split, &marks, 1, result);
    sb_text_release(&marks);
    return status;
}
