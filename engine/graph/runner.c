#include "engine/graph/runner.h"

#include <string.h>

#include "base/integers.h"
#include "engine/graph/recompute.h"

sb_status sb_runner_prepare(sb_runner *runner, sb_program *program) {
    SB_TRY(sb_program_plan(program, runner->backend, runner->pinned));
    if (runner->memory)
        return sb_program_fit(program, runner->memory_bytes);
    runner->memory_bytes = sb_max(runner->memory_bytes, sb_program_bytes(program));
    return SB_OK;
}

static void *resolve(const sb_runner *runner, const sb_program *program, sb_address address) {
    char *base = address.buffer < SB_REGION_COUNT
                     ? runner->region[address.buffer]
                     : runner->memory + program->temporaries[address.buffer - SB_REGION_COUNT].offset;
    return base + address.offset * SB_ELEMENT_BYTES;
}

sb_tensor sb_runner_tensor(const sb_runner *runner, const sb_program *program, sb_value value) {
    value.tensor.data = resolve(runner, program, (sb_address){value.buffer, value.offset});
    return value.tensor;
}

static void bind_instruction(const sb_runner *runner, const sb_program *program, sb_instruction *instruction) {
    sb_launch *launch = &instruction->launch;
    for (int i = 0; i < launch->input_count; i++)
        launch->in[i].data = resolve(runner, program, instruction->in[i]);
    for (int i = 0; i < launch->output_count; i++)
        launch->out[i].data = resolve(runner, program, instruction->out[i]);
    if (instruction->live_constants)
        memcpy(launch->constant, instruction->live_constants, sizeof launch->constant);
    launch->draws.time = (uint64_t)runner->step;
    launch->draws.first_index = (uint64_t)(runner->first_sample * instruction->draws_per_sample);
}

static void bind_op(const sb_runner *runner, const sb_program *program, sb_program_op *op) {
    for (int64_t i = 0; i < op->instruction_count; i++)
        bind_instruction(runner, program, &op->instructions[i]);
    for (int64_t i = 0; i < op->input_count; i++)
        op->inputs[i].tensor = sb_runner_tensor(runner, program, op->inputs[i]);
    for (int64_t i = 0; i < op->output_count; i++)
        op->outputs[i].value.tensor = sb_runner_tensor(runner, program, op->outputs[i].value);
}

static sb_status submit_ops(sb_runner *runner, sb_program *program) {
    void *workspace = runner->memory + program->temporary_bytes;
    for (int64_t index = 0; index < program->op_count; index++) {
        sb_program_op *op = &program->ops[index];
        bind_op(runner, program, op);
        if (runner->preview)
            SB_TRY(runner->preview(runner->observer_context, op));
        for (int64_t i = 0; i < op->instruction_count; i++)
            SB_TRY(
                sb_kernel_submit(runner->backend, &op->instructions[i].kernel, &op->instructions[i].launch, workspace));
        if (runner->observe && op->output_count > 0)
            SB_TRY(runner->observe(runner->observer_context, program, op, workspace));
    }
    program->has_run = true;
    return SB_OK;
}

sb_status sb_runner_run(sb_runner *runner, sb_program *program) {
    sb_status status = submit_ops(runner, program);
    sb_backend_settle(runner->backend);
    return status;
}
