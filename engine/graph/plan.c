// Planning a program: its kernels and its memory.
#include <string.h>

#include "base/integers.h"
#include "engine/graph/program.h"

static sb_status choose_kernels(sb_program *program, sb_program_op *op, const sb_backend *backend) {
    for (int64_t i = 0; i < op->instruction_count; i++) {
        sb_instruction *instruction = &op->instructions[i];
        if (sb_launch_check(&instruction->launch) != SB_OK)
            return SB_FAIL(SB_INVALID, "%s (%s): %s", op->place, op->op, sb_last_error());
        instruction->kernel = backend->choose(backend, &instruction->launch);
        program->workspace_bytes = sb_max(program->workspace_bytes, instruction->kernel.workspace_bytes);
    }
    return SB_OK;
}

// Each temporary takes the lowest gap that fits, which also reuses the memory most likely to be in cache.
static sb_status place_temporaries(sb_program *program) {
    const sb_temporary **alive = sb_allocate(program->temporary_count, sizeof(sb_temporary *)); // by offset
    if (!alive)
        return SB_NO_MEMORY;
    int64_t alive_count = 0;
    for (int64_t index = 0; index < program->temporary_count; index++) {
        sb_temporary *next = &program->temporaries[index];
        int64_t kept = 0, at = 0;
        for (int64_t i = 0; i < alive_count; i++)
            if (alive[i]->last_op >= next->first_op)
                alive[kept++] = alive[i];
        for (next->offset = 0; at < kept && alive[at]->offset - next->offset < next->bytes; at++)
            next->offset = alive[at]->offset + alive[at]->bytes;
        memmove(alive + at + 1, alive + at, (size_t)(kept - at) * sizeof(sb_temporary *));
        alive[at] = next;
        alive_count = kept + 1;
        program->temporary_bytes = sb_max(program->temporary_bytes, next->offset + next->bytes);
    }
    sb_free(alive);
    return SB_OK;
}

sb_status sb_program_plan(sb_program *program, const sb_backend *backend) {
    SB_TRY(sb_arena_status(&program->arena));
    for (int64_t i = 0; i < program->op_count; i++)
        SB_TRY(choose_kernels(program, &program->ops[i], backend));
    return place_temporaries(program);
}
