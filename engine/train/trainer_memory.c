// All that a training keeps in the backend's memory, laid out in one block.
#include <stdio.h>

#include "base/integers.h"
#include "base/numbers.h"
#include "engine/graph/recompute.h"
#include "engine/kernels/transfer.h"
#include "engine/train/crew/crew.h"

// Of a device's free memory, a share is left if possible, for what libraries and the loader take later.
enum { SPARE_SHARE = 16, MOST_SPARE_BYTES = 512 << 20 };
enum { BLIND_SPARE_BYTES = 64 << 20 }; // where the device does not say how much is free
enum { OTHER_PROGRAMS = 5 };           // than passes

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
    trainer->slots = place(self, trainer->slot_count * trainer->slot_floats, sizeof(float));
    if (trainer->crew) {
        trainer->inbox = place(self, trainer->inbox_floats, sizeof(float));
        trainer->old_buffers = place(self, config->graph.buffer_floats, sizeof(float));
    }
    trainer->witness->mailbox.slots = place(self, trainer->witness->mailbox.slot_count, sizeof(sb_letter));
    if (!trainer->runner.backend->memory)
        return;
    trainer->old_weights = place(self, floats, sizeof(float));
    const sb_shape *sample = &config->graph.nodes[SB_INPUT_NODE].shape;
    int64_t pixels = trainer->batch_pixels ? trainer->batch_pixels : batch_samples * sample->size[0] * sample->size[1];
    trainer->images = place(self, pixels * sample->size[2], sizeof(float));
    trainer->labels =
        place(self, batch_samples * sb_shape_count(&config->graph.nodes[SB_LABEL_NODE].shape), sizeof(int32_t));
    region[SB_REGION_TARGETS] = place(self, trainer->target_floats, sizeof(float));
}

// Passes that were never written are empty.
static sb_program *program_at(sb_trainer *trainer, int64_t index) {
    sb_program *others[] = {&trainer->setup, &trainer->add_gradients, &trainer->add_slices, &trainer->total_gradient,
                            &trainer->update.program};
    return index < trainer->pass_count ? &trainer->passes[index].pass.program : others[index - trainer->pass_count];
}

// What the programs share, by the one that needs most.
typedef struct {
    int64_t bytes, workspace;
} scratch;

static void include(scratch *most, const sb_program *program, int64_t bytes) {
    if (bytes > most->bytes)
        *most = (scratch){bytes, program->workspace_bytes};
}

static sb_status find_least(sb_trainer *trainer, scratch *least) {
    *least = (scratch){0};
    for (int64_t i = 0; i < trainer->pass_count + OTHER_PROGRAMS; i++) {
        sb_program *program = program_at(trainer, i);
        int64_t bytes = 0;
        if (sb_program_bytes(program) > least->bytes)
            SB_TRY(sb_program_least_bytes(program, &bytes));
        include(least, program, bytes);
    }
    return SB_OK;
}

static sb_status fit_programs(sb_trainer *trainer, int64_t room) {
    scratch most = {0};
    for (int64_t i = 0; i < trainer->pass_count + OTHER_PROGRAMS; i++) {
        sb_program *program = program_at(trainer, i);
        SB_TRY(sb_program_fit(program, room));
        include(&most, program, sb_program_bytes(program));
    }
    trainer->runner.memory_bytes = most.bytes;
    trainer->need.workspace = most.workspace;
    return SB_OK;
}

static sb_number_text need_text(int64_t bytes) {
    return sb_format_size(bytes, SB_ROUND_UP);
}

static const char *remedy_for(const sb_trainer *trainer, scratch least) {
    int64_t activations = least.bytes - least.workspace;
    if (trainer->need.state >= sb_max(activations, least.workspace))
        return "The state shrinks only with a smaller model, or an optimizer that keeps less";
    if (activations >= least.workspace)
        return "More train.shards or a lower train.batch_size shrink the activations, but change the results";
    return trainer->runner.backend->memory ? "Another --mode takes other workspace, and more train.shards take less"
                                           : "Fewer --threads take less workspace";
}

// Adds to the last error, which says what is in the way.
static sb_status explain_shortage(const sb_trainer *trainer, scratch least, const char *advice) {
    int64_t state = trainer->need.state;
    return SB_FAIL(SB_NO_MEMORY,
                   "%s. Even with recomputation the run needs %s: %s of state (weights, gradients, optimizer), %s of "
                   "activations and %s of workspace. %s. %s",
                   sb_last_error(), need_text(state + least.bytes).text, need_text(state).text,
                   need_text(least.bytes - least.workspace).text, need_text(least.workspace).text, advice,
                   remedy_for(trainer, least));
}

static sb_status explain_small_device(const sb_trainer *trainer, scratch least) {
    return explain_shortage(trainer, least,
                            trainer->runner.backend->memory
                                ? "nvidia-smi lists the programs that hold GPU memory, and --device cpu has the host's"
                                : "End other programs, or give the job more memory");
}

static sb_status check_least(const sb_trainer *trainer, scratch least, int64_t free_bytes) {
    int64_t bytes = trainer->need.state + least.bytes;
    if (bytes > free_bytes) {
        sb_set_error("out of %smemory: %s are free", trainer->runner.backend->memory ? "GPU " : "",
                     sb_format_size(free_bytes, SB_ROUND_DOWN).text);
        return explain_small_device(trainer, least);
    }
    if (trainer->memory_limit == 0 || bytes <= trainer->memory_limit)
        return SB_OK;
    sb_set_error("--memory-limit is %s", sb_format_size(trainer->memory_limit, SB_ROUND_DOWN).text);
    return explain_shortage(trainer, least, "Raise the limit to that");
}

// Fits the programs into `room`, or into their least if that is more and will do.
static sb_status fit_within(sb_trainer *trainer, int64_t room, int64_t free_bytes, scratch *least) {
    if (trainer->runner.memory_bytes > room) {
        SB_TRY(find_least(trainer, least));
        SB_TRY(check_least(trainer, *least, free_bytes));
    }
    return fit_programs(trainer, sb_max(room, least->bytes));
}

// Takes the block only if `spare` bytes more could be had.
static sb_status try_block(sb_trainer *trainer, int64_t spare) {
    const sb_runner *runner = &trainer->runner;
    void *rest = NULL;
    if (spare > 0)
        SB_TRY(sb_device_allocate(runner->backend, spare, &rest));
    sb_status status =
        sb_device_allocate(runner->backend, trainer->need.state + runner->memory_bytes, &trainer->memory);
    sb_device_free(runner->backend, rest);
    return status;
}

// What is said to be free may not be there to take, as under ulimit -v. Then it asks for less and less.
static sb_status take_block(sb_trainer *trainer, int64_t room, int64_t free_bytes) {
    const sb_runner *runner = &trainer->runner;
    scratch least = {0};
    for (int64_t spare = 0;; spare = BLIND_SPARE_BYTES) {
        SB_TRY(fit_within(trainer, room, free_bytes, &least));
        bool is_least = runner->memory_bytes <= least.bytes;
        sb_status status = try_block(trainer, is_least ? 0 : spare);
        if (status != SB_NO_MEMORY)
            return status;
        if (is_least)
            return explain_small_device(trainer, least);
        trainer->need.is_short = true;
        room = runner->memory_bytes / 4 * 3;
    }
}

sb_status sb_trainer_allocate(sb_trainer *trainer, int64_t batch_samples) {
    sb_runner *runner = &trainer->runner;
    int64_t batch_tensors = SB_FIRST_LAYER, losses = trainer->config->shards, clip_factors = 1, free_bytes;
    int64_t letters = trainer->step_tensors + sb_count_outputs(&trainer->setup) + batch_tensors + losses + clip_factors;
    trainer->witness->mailbox.slot_count = sb_min(letters, SB_MAILBOX_SLOTS);
    layout state = {0};
    place_state(trainer, &state, batch_samples);

    SB_TRY(sb_device_free_bytes(runner->backend, &free_bytes));
    int64_t usable = free_bytes - sb_min(free_bytes / SPARE_SHARE, MOST_SPARE_BYTES);
    if (trainer->crew && !runner->backend->memory) // the ranks of a host all see the same memory as free
        usable /= trainer->crew->ranks->seat.local_size;
    bool is_short = trainer->memory_limit == 0 || usable < trainer->memory_limit;
    trainer->need = (sb_memory_need){state.bytes, state.bytes + runner->memory_bytes, .is_short = is_short};
    SB_TRY(take_block(trainer, (is_short ? usable : trainer->memory_limit) - state.bytes, free_bytes));

    state = (layout){.block = trainer->memory};
    place_state(trainer, &state, batch_samples);
    runner->memory = state.block + state.bytes;
    return sb_device_clear(runner->backend, state.block, state.bytes);
}

void sb_report_memory(const sb_trainer *trainer, sb_notice_callback *notify, void *context) {
    const sb_memory_need *need = &trainer->need;
    double repeated = 0;
    for (int64_t i = 0; i < trainer->pass_count; i++)
        if (trainer->passes[i].pass.program.repeated_work > repeated)
            repeated = trainer->passes[i].pass.program.repeated_work;
    char line[320], recomputed[128] = "nothing is recomputed";
    if (repeated > 0)
        snprintf(recomputed, sizeof recomputed, "recomputing about %lld%% of the work, as %s would exceed the %s",
                 (long long)sb_max((int64_t)(100 * repeated + 0.5), 1), need_text(need->unconstrained).text,
                 need->is_short ? "free memory" : "limit");
    int64_t shared = trainer->runner.memory_bytes;
    snprintf(line, sizeof line, "memory: %s (state %s, activations %s, workspace %s); %s",
             need_text(need->state + shared).text, need_text(need->state).text,
             need_text(shared - need->workspace).text, need_text(need->workspace).text, recomputed);
    notify(context, line);
}
