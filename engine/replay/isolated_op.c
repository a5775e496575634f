#include "engine/replay/isolated_op.h"

#include <stdlib.h>

#include "base/integers.h"
#include "engine/kernels/transfer.h"
#include "engine/replay/float64.h"

enum { ALIGNED_ELEMENTS = SB_ALIGNMENT / SB_ELEMENT_BYTES };

static int operand_count(const sb_launch *launch) {
    return launch->input_count + launch->output_count;
}

static sb_tensor *operand(sb_launch *launch, int index) {
    return index < launch->input_count ? &launch->in[index] : &launch->out[index - launch->input_count];
}

// Where a tensor lies in the training's memory, and in the copy. Both count elements.
typedef struct {
    sb_tensor *tensor;
    int64_t first, end, copied_at;
} extent;

static extent extent_of(sb_tensor *tensor) {
    int64_t first = (int64_t)((uintptr_t)tensor->data / SB_ELEMENT_BYTES);
    return (extent){tensor, first, first + sb_span_of(tensor)};
}

static int by_start(const void *a, const void *b) {
    int64_t distance = ((const extent *)a)->first - ((const extent *)b)->first;
    return (distance > 0) - (distance < 0);
}

// Closes the gaps between sorted extents, by whole units of alignment. Returns the size of the copy.
static int64_t pack(extent *extents, int64_t count) {
    int64_t end = 0, skipped = 0;
    for (extent *next = extents; next < extents + count; next++) {
        skipped += sb_max(next->first - end, 0) / ALIGNED_ELEMENTS * ALIGNED_ELEMENTS;
        next->copied_at = next->first - skipped;
        end = sb_max(end, next->end);
    }
    return end - skipped;
}

sb_status sb_isolate_op(sb_arena *arena, const sb_backend *backend, const sb_program_op *op, sb_isolated_op *isolated) {
    *isolated =
        (sb_isolated_op){.instructions = sb_arena_allocate(arena, op->instruction_count, sizeof(sb_instruction)),
                         .outputs = sb_arena_allocate(arena, op->output_count, sizeof(sb_tensor)),
                         .instruction_count = op->instruction_count,
                         .output_count = op->output_count};
    extent *extents =
        sb_arena_allocate(arena, op->instruction_count * SB_MAX_OPERANDS + op->output_count, sizeof *extents);
    if (!isolated->instructions || !isolated->outputs || !extents)
        return SB_NO_MEMORY;
    int64_t count = 0;
    for (int64_t i = 0; i < op->instruction_count; i++) {
        isolated->instructions[i] = op->instructions[i];
        for (int j = 0; j < operand_count(&op->instructions[i].launch); j++)
            extents[count++] = extent_of(operand(&isolated->instructions[i].launch, j));
    }
    for (int64_t i = 0; i < op->output_count; i++) {
        isolated->outputs[i] = op->outputs[i].value.tensor;
        extents[count++] = extent_of(&isolated->outputs[i]);
    }

    qsort(extents, (size_t)count, sizeof *extents, by_start);
    isolated->elements = pack(extents, count);
    isolated->memory = sb_arena_allocate(arena, isolated->elements, SB_ELEMENT_BYTES);
    if (!isolated->memory)
        return SB_NO_MEMORY;
    for (const extent *next = extents; next < extents + count; next++) {
        float *copy = isolated->memory + next->copied_at;
        SB_TRY(sb_device_copy(backend, copy, next->tensor->data, (next->end - next->first) * SB_ELEMENT_BYTES,
                              SB_FROM_DEVICE));
        next->tensor->data = copy;
    }
    return SB_OK;
}

static sb_tensor moved_to(const sb_isolated_op *op, sb_tensor tensor, float *block) {
    tensor.data = block + ((float *)tensor.data - op->memory);
    return tensor;
}

static sb_status run_in_block(const sb_isolated_op *op, const sb_backend *backend, const sb_kernel *kernels,
                              float *block, void *workspace) {
    SB_TRY(sb_device_copy(backend, block, op->memory, op->elements * SB_ELEMENT_BYTES, SB_TO_DEVICE));
    for (int64_t i = 0; i < op->instruction_count; i++) {
        sb_launch launch = op->instructions[i].launch;
        for (int j = 0; j < operand_count(&launch); j++)
            *operand(&launch, j) = moved_to(op, *operand(&launch, j), block);
        SB_TRY(sb_kernel_run(backend, &kernels[i], &launch, workspace));
    }
    return SB_OK;
}

static sb_status read_output(const sb_backend *backend, sb_tensor output, void *elements) {
    sb_arena arena = {0};
    sb_status status = sb_fetch_tensor(backend, &arena, &output);
    if (status == SB_OK)
        sb_read_elements(&output, 0, sb_shape_count(&output.shape), elements);
    sb_arena_release(&arena);
    return status;
}

sb_status sb_run_isolated(const sb_isolated_op *op, const sb_backend *backend, bool pinned, sb_kernel *kernels,
                          void *const *outputs) {
    int64_t bytes = sb_round_up(op->elements * SB_ELEMENT_BYTES, SB_ALIGNMENT), workspace_bytes = 0;
    for (int64_t i = 0; i < op->instruction_count; i++) {
        const sb_instruction *next = &op->instructions[i];
        SB_TRY(backend->choose(backend, &next->launch, pinned && next->wish.name ? &next->wish : NULL, &kernels[i]));
        workspace_bytes = sb_max(workspace_bytes, kernels[i].workspace_bytes);
    }
    void *block;
    SB_TRY(sb_device_allocate(backend, bytes + workspace_bytes, &block));
    sb_status status = run_in_block(op, backend, kernels, block, (char *)block + bytes);
    for (int64_t i = 0; status == SB_OK && i < op->output_count; i++)
        status = read_output(backend, moved_to(op, op->outputs[i], block), outputs[i]);
    sb_device_free(backend, block);
    return status;
}

static void widen(sb_twin_memory memory, const sb_tensor *tensor) {
    double *wide = sb_twin_of(memory, tensor);
    for (int64_t i = 0, span = sb_span_of(tensor); i < span; i++)
        wide[i] = sb_element_value(tensor->data, tensor->dtype, i);
}

sb_status sb_run_isolated_in_float64(const sb_isolated_op *op, double *const *outputs) {
    sb_twin_memory memory = {op->memory, sb_allocate(op->elements, sizeof(double))};
    if (!memory.wide)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < op->output_count; i++) // one may be an input, passed on
        widen(memory, &op->outputs[i]);
    for (int64_t i = 0; i < op->instruction_count; i++)
        for (int j = 0; j < op->instructions[i].launch.input_count; j++)
            widen(memory, &op->instructions[i].launch.in[j]);

    for (int64_t i = 0; i < op->instruction_count; i++)
        sb_launch_in_float64(memory, &op->instructions[i].launch);
    for (int64_t i = 0; i < op->output_count; i++)
        for (int64_t index = 0, count = sb_shape_count(&op->outputs[i].shape); index < count; index++)
            outputs[i][index] = sb_twin_of(memory, &op->outputs[i])[sb_offset_of(&op->outputs[i], index)];
    sb_free(memory.wide);
    return SB_OK;
}
