// Planning a program: its kernels and its memory.
#include "base/integers.h"
#include "engine/graph/in_place.h"
#include "engine/graph/layout.h"

// Buffers start aligned, but for a shard's part of the batch, which starts at any sample.
static uintptr_t address_bits(const sb_tensor *tensor, sb_address address) {
    int64_t bits = address.offset;
    if (address.buffer == SB_REGION_IMAGES || address.buffer == SB_REGION_LABELS) {
        int axes[SB_MAX_RANK] = {0};
        sb_memory_order(tensor, axes);
        bits |= tensor->stride[axes[0]];
    }
    return (uintptr_t)bits * SB_ELEMENT_BYTES;
}

static int promised_alignment(const sb_instruction *instruction) {
    uintptr_t bits = 0;
    for (int i = 0; i < instruction->launch.input_count; i++)
        bits |= address_bits(&instruction->launch.in[i], instruction->in[i]);
    for (int i = 0; i < instruction->launch.output_count; i++)
        bits |= address_bits(&instruction->launch.out[i], instruction->out[i]);
    return sb_alignment_of(bits);
}

static sb_status choose_kernel(sb_arena *arena, const sb_program_op *op, sb_instruction *instruction,
                               const sb_backend *backend, const sb_run *pinned) {
    sb_launch *launch = &instruction->launch;
    SB_TRY(sb_launch_check(launch));
    launch->alignment = promised_alignment(instruction);
    instruction->problem = sb_is_contraction(launch) ? sb_problem_text(arena, launch) : "";
    SB_TRY(sb_arena_status(arena));
    const sb_kernel_record *pin =
        pinned ? sb_run_find_kernel(pinned, instruction->problem, op->phase, op->place) : NULL;
    if (pin)
        instruction->wish = (sb_choice){pin->kernel, pin->settings};
    return backend->choose(backend, launch, pin ? &instruction->wish : NULL, &instruction->kernel);
}

static sb_status plan_op(sb_program *program, sb_program_op *op, const sb_backend *backend, const sb_run *pinned) {
    for (int64_t i = 0; i < op->instruction_count; i++) {
        sb_status status = choose_kernel(&program->arena, op, &op->instructions[i], backend, pinned);
        if (status != SB_OK)
            return SB_FAIL(status, "%s (%s): %s", op->place, op->op, sb_last_error());
        program->workspace_bytes = sb_max(program->workspace_bytes, op->instructions[i].kernel.workspace_bytes);
    }
    for (int64_t i = 0; backend->fingerprint_workspace_bytes && i < op->output_count; i++)
        program->workspace_bytes =
            sb_max(program->workspace_bytes, backend->fingerprint_workspace_bytes(&op->outputs[i].value.tensor));
    return SB_OK;
}

sb_status sb_program_plan(sb_program *program, const sb_backend *backend, const sb_run *pinned) {
    SB_TRY(sb_arena_status(&program->arena));
    for (int64_t i = 0; i < program->op_count; i++)
        SB_TRY(plan_op(program, &program->ops[i], backend, pinned));
    sb_offer_in_place(program);
    return sb_lay_out(program->temporaries, program->temporary_count, &program->temporary_bytes);
}
