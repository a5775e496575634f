// Accuracy and loss on a split. In exact mode a sample's scores do not depend on the batch round it, and the
// losses are added one by one in float64, so neither does the result.
#include "base/integers.h"
#include "engine/kernels/transfer.h"
#include "engine/train/trainer.h"

// The lowest class wins a tie, and a NaN is never right.
static bool is_right(const float *scores, int64_t classes, int32_t label) {
    for (int64_t i = 0; i < classes; i++)
        if (i < label ? !(scores[i] < scores[label]) : !(scores[i] <= scores[label]))
            return false;
    return true;
}

// No more at a time than a shard has, so that evaluating takes no more memory than training.
static int64_t samples_from(const sb_trainer *trainer, const sb_sampler *sampler, sb_data_split split, int64_t first) {
    return sb_min(sb_divide_up(sampler->batch_size, trainer->config->shards),
                  sampler->dataset->split[split].count - first);
}

static sb_status plan_split(sb_trainer *trainer, const sb_sampler *sampler, sb_data_split split) {
    int64_t most = samples_from(trainer, sampler, split, 0);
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

static sb_status add_batch(sb_trainer *trainer, const sb_batch *batch, sb_arena *arena, sb_evaluation *sums) {
    sb_pass *pass;
    SB_TRY(sb_trainer_take_batch(trainer, batch));
    SB_TRY(sb_trainer_pass(trainer, (sb_pass_kind){.samples = batch->count}, &pass));
    SB_TRY(sb_trainer_run_pass(trainer, pass, 0));
    sb_tensor scores = sb_runner_tensor(&trainer->runner, &pass->program, pass->scores);
    sb_tensor losses = sb_runner_tensor(&trainer->runner, &pass->program, pass->sample_losses);
    SB_TRY(sb_fetch_tensor(trainer->runner.backend, arena, &scores));
    SB_TRY(sb_fetch_tensor(trainer->runner.backend, arena, &losses));
    for (int64_t i = 0; i < batch->count; i++) {
        sums->accuracy +=
            is_right((const float *)scores.data + i * scores.stride[0], scores.shape.size[1], batch->labels[i]);
        sums->loss += ((const float *)losses.data)[i];
    }
    return SB_OK;
}

sb_status sb_evaluate(sb_trainer *trainer, const sb_sampler *sampler, sb_data_split split, sb_batch *batch,
                      sb_evaluation *result) {
    int64_t total = sampler->dataset->split[split].count;
    sb_evaluation sums = {0};
    for (int64_t first = 0; first < total; first += batch->count) {
        sb_make_test_batch(sampler, split, first, samples_from(trainer, sampler, split, first), batch);
        sb_arena arena = {0};
        sb_status status = add_batch(trainer, batch, &arena, &sums);
        sb_arena_release(&arena);
        SB_TRY(status);
    }
    *result = (sb_evaluation){sums.accuracy / (double)total, sums.loss / (double)total};
    return SB_OK;
}
