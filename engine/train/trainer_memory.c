// All that a training keeps in the backend's memory, laid out in one block.
#include "base/integers.h"
#include "engine/kernels/transfer.h"
#include "engine/train/trainer.h"

// Without a block it only counts.
typedef struct {
    char *block;
    int64_t bytes;
} layout;

static void *place(layout *self, int64_t count, size_t item_size) {
    int64_t start = self->bytes;
    self->bytes += sb_round_up(count * (int64_t)item_size, SB_ALIGNMENT);
    return self->block ? self->block + start : NULL;
}

static void place_state(sb_trainer *trainer, layout *self, int64_t batch_samples) {
    const sb_config *config = trainer->config;
    int64_t floats = config->graph.weight_floats;
    void **region = trainer->runner.region;
    region[SB_REGION_WEIGHTS] = place(self, floats, sizeof(float));
    region[SB_REGION_BUFFERS] = place(self, config->graph.buffer_floats, sizeof(float));
    region[SB_REGION_OPTIMIZER] = place(self, floats * sb_optimizer_state_count(&config->optimizer), sizeof(float));
    for (int depth = 0; config->shards >> depth > 0; depth++)
        trainer->gradients[depth] = place(self, floats, sizeof(float));
    trainer->witness->mailbox.slots = place(self, SB_MAILBOX_SLOTS, sizeof(sb_letter));
    if (!trainer->runner.backend->memory)
        return;
    trainer->old_weights = place(self, floats, sizeof(float));
    trainer->images = place(self, batch_samples * sb_sample_floats(trainer), sizeof(float));
    trainer->labels = place(self, batch_samples, sizeof(int32_t));
}

static sb_status explain_shortage(const sb_runner *runner, int64_t state) {
    int64_t workspace = runner->workspace_bytes, activations = runner->memory_bytes - workspace;
    const char *remedy =
        state >= sb_max(activations, workspace)
            ? "The first shrinks only with a smaller model, or an optimizer with less state"
        : activations >= workspace
            ? "More train.shards or a lower train.batch_size shrink the activations, but change the results"
            : "Another --mode takes other workspace, and more train.shards take less";
    return SB_FAIL(
        SB_NO_MEMORY,
        "%s. The run takes %.1f MB for weights, gradients and optimizer state, %.1f MB for a shard's activations "
        "and %.1f MB of kernels' workspace. %s%s",
        sb_last_error(), (double)state / 1e6, (double)activations / 1e6, (double)workspace / 1e6, remedy,
        runner->backend->memory ? "; --device cpu has the host's memory" : "");
}

sb_status sb_trainer_allocate(sb_trainer *trainer, int64_t batch_samples) {
    sb_runner *runner = &trainer->runner;
    layout state = {0};
    place_state(trainer, &state, batch_samples);
    sb_status status = sb_device_allocate(runner->backend, state.bytes + runner->memory_bytes, &trainer->memory);
    if (status == SB_NO_MEMORY)
        return explain_shortage(runner, state.bytes);
    SB_TRY(status);
    state = (layout){.block = trainer->memory};
    place_state(trainer, &state, batch_samples);
    runner->memory = state.block + state.bytes;
    return sb_device_clear(runner->backend, state.block, state.bytes);
}
