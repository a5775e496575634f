// Accuracy and loss on the test split. In exact mode a sample's scores do not depend on the batch round it, and the
// losses are added one by one in float64, so neither does the result.
#include "base/integers.h"
#include "engine/train/trainer.h"

// The lowest class wins a tie, and a NaN is never right.
static bool is_right(const float *scores, int64_t classes, int32_t label) {
    for (int64_t i = 0; i < classes; i++)
        if (i < label ? !(scores[i] < scores[label]) : !(scores[i] <= scores[label]))
            return false;
    return true;
}

sb_status sb_evaluate(sb_trainer *trainer, const sb_sampler *sampler, sb_batch *batch, sb_evaluation *result) {
    // No more at a time than a shard has, so that evaluating takes no more memory than training.
    int64_t total = sampler->dataset->split[SB_TEST_SPLIT].count,
            most = sb_divide_up(sampler->batch_size, trainer->config->shards);
    int64_t right = 0;
    double loss = 0;
    for (int64_t first = 0; first < total; first += most) {
        sb_make_test_batch(sampler, first, sb_min(most, total - first), batch);
        sb_pass *pass;
        SB_TRY(sb_trainer_pass(trainer, (sb_pass_kind){.samples = batch->count}, &pass));
        SB_TRY(sb_trainer_run_pass(trainer, pass, batch, 0));
        sb_tensor scores = sb_runner_tensor(&trainer->runner, &pass->program, pass->scores);
        const float *losses = sb_runner_tensor(&trainer->runner, &pass->program, pass->sample_losses).data;
        for (int64_t i = 0; i < batch->count; i++) {
            right +=
                is_right((const float *)scores.data + i * scores.stride[0], scores.shape.size[1], batch->labels[i]);
            loss += losses[i];
        }
    }
    *result = (sb_evaluation){(double)right / (double)total, loss / (double)total};
    return SB_OK;
}
