#include "engine/kernels/transfer.h"

#include <string.h>

#include "base/headroom.h"

sb_status sb_device_free_bytes(const sb_backend *backend, int64_t *bytes) {
    if (backend->memory)
        return backend->memory->free_bytes(backend, bytes);
    *bytes = sb_memory_headroom("");
    return SB_OK;
}

sb_status sb_device_allocate(const sb_backend *backend, int64_t bytes, void **memory) {
    if (backend->memory)
        return backend->memory->allocate(backend, bytes, memory);
    *memory = sb_allocate(bytes, 1);
    return *memory ? SB_OK : SB_NO_MEMORY;
}

void sb_device_free(const sb_backend *backend, void *memory) {
    if (!memory)
        return;
    if (backend->memory)
        backend->memory->release(backend, memory);
    else
        sb_free(memory);
}

sb_status sb_device_copy(const sb_backend *backend, void *to, const void *from, int64_t bytes, sb_direction direction) {
    if (backend->memory)
        return backend->memory->copy(backend, to, from, bytes, direction);
    sb_backend_settle(backend);
    memcpy(to, from, (size_t)bytes);
    return SB_OK;
}

sb_status sb_device_clear(const sb_backend *backend, void *memory, int64_t bytes) {
    if (backend->memory)
        return backend->memory->clear(backend, memory, bytes);
    sb_backend_settle(backend);
    memset(memory, 0, (size_t)bytes);
    return SB_OK;
}

static int64_t span_bytes(const sb_tensor *tensor) {
    return sb_span_of(tensor) * SB_ELEMENT_BYTES;
}

sb_status sb_copy_tensor(const sb_backend *backend, sb_arena *arena, sb_tensor *tensor) {
    void *copy = sb_arena_allocate(arena, span_bytes(tensor), 1);
    if (!copy)
        return SB_NO_MEMORY;
    SB_TRY(sb_device_copy(backend, copy, tensor->data, span_bytes(tensor), SB_FROM_DEVICE));
    tensor->data = copy;
    return SB_OK;
}

sb_status sb_fetch_tensor(const sb_backend *backend, sb_arena *arena, sb_tensor *tensor) {
    sb_backend_settle(backend);
    return backend->memory ? sb_copy_tensor(backend, arena, tensor) : SB_OK;
}

// What one call has allocated.
typedef struct {
    const sb_backend *backend;
    void *blocks[SB_MAX_INPUTS + SB_MAX_OUTPUTS + 1];
    int count;
} stage;

static sb_status take(stage *self, int64_t bytes, void **memory) {
    SB_TRY(sb_device_allocate(self->backend, bytes, memory));
    self->blocks[self->count++] = *memory;
    return SB_OK;
}

static sb_status strike(stage *self, sb_status status) {
    while (self->count > 0)
        sb_device_free(self->backend, self->blocks[--self->count]);
    return status;
}

// The copy is aligned as the original is, so that kernels meet what the caller has. Outputs go too, for their gaps.
static sb_status send(stage *self, sb_tensor *tensor) {
    if (!self->backend->memory)
        return SB_OK;
    void *block, *original = tensor->data;
    int64_t shift = (int64_t)((uintptr_t)original % SB_VECTOR_ALIGNMENT);
    SB_TRY(take(self, shift + span_bytes(tensor), &block));
    tensor->data = (char *)block + shift;
    return sb_device_copy(self->backend, tensor->data, original, span_bytes(tensor), SB_TO_DEVICE);
}

static sb_status launch_staged(stage *self, const sb_launch *launch, const sb_choice *wish, sb_kernel *kernel) {
    const sb_backend *backend = self->backend;
    sb_launch staged = *launch;
    uintptr_t addresses = 0;
    for (int i = 0; i < staged.input_count + staged.output_count; i++) {
        sb_tensor *tensor = i < staged.input_count ? &staged.in[i] : &staged.out[i - staged.input_count];
        SB_TRY(send(self, tensor));
        addresses |= (uintptr_t)tensor->data;
    }
    staged.alignment = sb_alignment_of(addresses);
    void *workspace;
    SB_TRY(backend->choose(backend, &staged, wish, kernel));
    SB_TRY(take(self, kernel->workspace_bytes, &workspace));
    if (!backend->memory) // NaNs, so that a kernel which reads what it never wrote is found out
        memset(workspace, 0xFF, (size_t)kernel->workspace_bytes);
    SB_TRY(sb_kernel_run(backend, kernel, &staged, workspace));
    for (int i = 0; backend->memory && i < staged.output_count; i++)
        SB_TRY(sb_device_copy(backend, launch->out[i].data, staged.out[i].data, span_bytes(&staged.out[i]),
                              SB_FROM_DEVICE));
    return SB_OK;
}

sb_status sb_launch_once(const sb_backend *backend, const sb_launch *launch, const sb_choice *wish, sb_kernel *kernel) {
    SB_TRY(sb_launch_check(launch));
    stage self = {.backend = backend};
    sb_kernel unwanted;
    return strike(&self, launch_staged(&self, launch, wish, kernel ? kernel : &unwanted));
}

static sb_status fingerprint_staged(stage *self, sb_tensor tensor, bool sketched, sb_fingerprint_sums *sums) {
    const sb_backend *backend = self->backend;
    void *result;
    sb_call call = {.stream = backend->stream};
    SB_TRY(send(self, &tensor));
    SB_TRY(take(self, sizeof *sums, &result));
    SB_TRY(sb_device_clear(backend, result, sizeof *sums));
    if (backend->fingerprint_workspace_bytes)
        SB_TRY(take(self, backend->fingerprint_workspace_bytes(&tensor), &call.workspace));
    SB_TRY(backend->fingerprint(backend, &tensor, sketched, result, call));
    return sb_device_copy(backend, sums, result, sizeof *sums, SB_FROM_DEVICE);
}

sb_status sb_fingerprint_once(const sb_backend *backend, const sb_tensor *tensor, bool sketched,
                              sb_fingerprint *fingerprint) {
    stage self = {.backend = backend};
    sb_fingerprint_sums sums;
    SB_TRY(strike(&self, fingerprint_staged(&self, *tensor, sketched, &sums)));
    *fingerprint = sb_fingerprint_finish(tensor, &sums);
    return SB_OK;
}
