#include "engine/train/checkpoint.h"

#include "base/numbers.h"
#include "base/safetensors.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/transfer.h"

enum { FORMAT = 1 };

// A tensor of the state, dense where it lives.
typedef struct {
    const char *name;
    sb_tensor tensor;
    const sb_backend *backend;
} piece;

typedef struct {
    sb_arena arena;
    piece *pieces;
    int count;
} inventory;

static const sb_backend host = {0};

sb_digest sb_digest_experiment(const sb_config *config, const sb_dataset *dataset, sb_mode mode) {
    sb_digest data = sb_dataset_digest(dataset);
    sb_sha256 sha = sb_sha256_start();
    sb_sha256_add(&sha, &data, sizeof data);
    sb_sha256_add_text(&sha, sb_mode_names[mode]);
    sb_sha256_add_integer(&sha, SB_NUMERICS_VERSION);
    for (int64_t i = 0; i < config->resolved.count; i++) {
        const sb_entry *entry = &config->resolved.items[i];
        if (sb_binds_run(entry)) {
            sb_sha256_add_text(&sha, entry->key);
            sb_sha256_add_text(&sha, entry->value);
        }
    }
    return sb_sha256_finish(&sha);
}

static void add_piece(inventory *self, const char *name, const sb_backend *backend, float *region,
                      const sb_parameter *parameter) {
    self->pieces[self->count++] =
        (piece){name, sb_dense(region + parameter->offset, SB_F32, parameter->shape), backend};
}

static sb_status take_inventory(inventory *self, const sb_trainer *trainer, const sb_best *best) {
    const sb_graph *graph = &trainer->config->graph;
    const sb_optimizer *optimizer = &trainer->config->optimizer;
    const sb_runner *runner = &trainer->runner;
    int state_count = sb_optimizer_state_count(optimizer);
    self->pieces = sb_arena_allocate(&self->arena, graph->parameter_count * (state_count + 2), sizeof(piece));
    if (!self->pieces)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < graph->parameter_count; i++) {
        const sb_parameter *each = graph->parameters[i];
        add_piece(self, each->name, runner->backend,
                  runner->region[each->is_buffer ? SB_REGION_BUFFERS : SB_REGION_WEIGHTS], each);
        // Layers' names have no slash, so these are no weight's.
        for (int state = 0; !each->is_buffer && state < state_count; state++)
            add_piece(
                self,
                sb_arena_format(&self->arena, "optimizer/%s.%s", each->name, sb_optimizer_state_name(optimizer, state)),
                runner->backend, (float *)runner->region[SB_REGION_OPTIMIZER] + state * graph->weight_floats, each);
        if (best->steps > 0)
            add_piece(self, sb_arena_format(&self->arena, "best/%s", each->name), &host,
                      each->is_buffer ? best->buffers : best->weights, each);
    }
    return sb_arena_status(&self->arena);
}

static sb_entries describe(sb_arena *arena, const sb_checkpoint_label *label) {
    sb_entries metadata = {0};
    sb_entries_add(arena, &metadata, (sb_entry){"checkpoint_format", sb_arena_format(arena, "%d", FORMAT)});
    sb_entries_add(arena, &metadata, (sb_entry){"steps", sb_arena_format(arena, "%lld", (long long)label->steps)});
    sb_entries_add(arena, &metadata, (sb_entry){"run_digest", sb_digest_hex(&label->chain).text});
    sb_entries_add(arena, &metadata, (sb_entry){"experiment", sb_digest_hex(&label->experiment).text});
    return metadata;
}

// The file has PyTorch's layouts, as the final weights have.
static sb_tensor as_stored(sb_tensor tensor) {
    return tensor.shape.rank == 4 ? sb_permute(tensor, (const int[]){0, 3, 1, 2}) : tensor;
}

static sb_tensor as_used(sb_tensor tensor) {
    return tensor.shape.rank == 4 ? sb_permute(tensor, (const int[]){0, 2, 3, 1}) : tensor;
}

static sb_status save(inventory *self, const char *path, const sb_checkpoint_label *label, const sb_best *best) {
    sb_arena *arena = &self->arena;
    sb_named_tensor *tensors = sb_arena_allocate(arena, self->count, sizeof *tensors);
    if (!tensors)
        return SB_NO_MEMORY;
    for (int i = 0; i < self->count; i++) {
        piece *each = &self->pieces[i];
        SB_TRY(sb_fetch_tensor(each->backend, arena, &each->tensor));
        tensors[i] = (sb_named_tensor){each->name, as_stored(each->tensor)};
    }
    sb_entries metadata = describe(arena, label);
    if (best->steps > 0) {
        sb_entries_add(arena, &metadata,
                       (sb_entry){"best_steps", sb_arena_format(arena, "%lld", (long long)best->steps)});
        sb_entries_add(arena, &metadata, (sb_entry){"best_value", sb_format_real(best->value).text});
    }
    SB_TRY(sb_arena_status(arena));
    return sb_safetensors_seal(path, tensors, self->count, &metadata);
}

sb_status sb_checkpoint_save(const char *path, const sb_checkpoint_label *label, const sb_trainer *trainer,
                             const sb_best *best) {
    inventory self = {0};
    sb_status status = take_inventory(&self, trainer, best);
    if (status == SB_OK)
        status = save(&self, path, label, best);
    sb_arena_release(&self.arena);
    return status;
}

static sb_status read_metadata(sb_arena *arena, const sb_sealed_file *file, const sb_checkpoint_label *label,
                               sb_best *best) {
    int64_t format; // A later one is no damage, for which the file would be removed.
    if (sb_parse_integer(sb_sealed_metadata(file, "checkpoint_format"), &format) && format > FORMAT)
        return SB_FAIL(SB_UNSUPPORTED,
                       "it has checkpoint format %lld, and this samebits reads format %d; upgrade samebits",
                       (long long)format, FORMAT);
    sb_entries expected = describe(arena, label);
    SB_TRY(sb_arena_status(arena));
    for (int64_t i = 0; i < expected.count; i++)
        if (!sb_equal(sb_sealed_metadata(file, expected.items[i].key), expected.items[i].value))
            return SB_FAIL(SB_INVALID, "it holds the state of another run or step");
    const char *steps = sb_sealed_metadata(file, "best_steps");
    if (!best->weights || !*steps)
        return SB_OK;
    if (!sb_parse_integer(steps, &best->steps) || best->steps < 1 || best->steps > label->steps ||
        !sb_parse_real(sb_sealed_metadata(file, "best_value"), &best->value))
        return SB_FAIL(SB_INVALID, "its best value cannot be read");
    return SB_OK;
}

static sb_status put_back(const piece *to, sb_tensor stored) {
    int64_t count = sb_shape_count(&stored.shape);
    float *elements = sb_allocate(count, sizeof *elements);
    if (!elements)
        return SB_NO_MEMORY;
    sb_tensor used = as_used(stored);
    sb_read_elements(&used, 0, count, elements);
    sb_status status = sb_device_copy(to->backend, to->tensor.data, elements, count * SB_ELEMENT_BYTES, SB_TO_DEVICE);
    sb_free(elements);
    return status;
}

static sb_status load(inventory *self, const sb_sealed_file *file, const sb_checkpoint_label *label,
                      const sb_trainer *trainer, sb_best *best) {
    sb_best found = *best;
    SB_TRY(read_metadata(&self->arena, file, label, &found));
    SB_TRY(take_inventory(self, trainer, &found));
    sb_tensor *stored = sb_arena_allocate(&self->arena, self->count, sizeof *stored);
    if (!stored)
        return SB_NO_MEMORY;
    for (int i = 0; i < self->count; i++)
        SB_TRY(sb_sealed_tensor(file, self->pieces[i].name, as_stored(self->pieces[i].tensor).shape, &stored[i]));
    for (int i = 0; i < self->count; i++)
        SB_TRY(put_back(&self->pieces[i], stored[i]));
    *best = found;
    return SB_OK;
}

sb_status sb_checkpoint_load(const char *path, const sb_checkpoint_label *label, const sb_trainer *trainer,
                             sb_best *best) {
    inventory self = {0};
    sb_sealed_file file;
    sb_status status = sb_sealed_open(path, &file);
    if (status == SB_OK)
        status = load(&self, &file, label, trainer, best);
    sb_sealed_close(&file);
    sb_arena_release(&self.arena);
    return status;
}
