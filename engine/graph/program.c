// Writing a program.
#include "engine/graph/program.h"

#include "base/integers.h"
#include "base/text.h"

void sb_program_release(sb_program *program) {
    sb_arena_release(&program->arena);
    *program = (sb_program){0};
}

int64_t sb_count_outputs(const sb_program *program) {
    int64_t count = 0;
    for (int64_t i = 0; i < program->op_count; i++)
        count += program->ops[i].output_count;
    return count;
}

sb_value sb_in_region(sb_region region, int64_t offset, sb_dtype dtype, sb_shape shape, const char *name) {
    return (sb_value){sb_dense(NULL, dtype, shape), region, offset, name};
}

sb_value sb_new_value(sb_program *program, sb_dtype dtype, sb_shape shape) {
    sb_value value = {.tensor = sb_dense(NULL, dtype, shape), .buffer = SB_REGION_COUNT + program->temporary_count};
    if (sb_arena_reserve(&program->arena, &program->temporaries, &program->temporary_capacity,
                         program->temporary_count + 1, sizeof(sb_temporary)))
        program->temporaries[program->temporary_count++] =
            (sb_temporary){.bytes = sb_round_up(sb_shape_count(&shape) * SB_ELEMENT_BYTES, SB_ALIGNMENT),
                           .first_op = program->op_count - 1,
                           .last_op = program->op_count - 1};
    return value;
}

sb_value sb_permuted(sb_value value, const int *order) {
    value.tensor = sb_permute(value.tensor, order);
    return value;
}

sb_value sb_transposed(sb_value matrix) {
    return sb_permuted(matrix, (const int[]){1, 0});
}

sb_value sb_reshaped(sb_value dense, sb_shape shape) {
    dense.tensor = sb_dense(NULL, dense.tensor.dtype, shape);
    return dense;
}

void sb_begin_op(sb_program *program, sb_phase phase, const char *op, const char *place, const char *arguments) {
    if (sb_arena_reserve(&program->arena, &program->ops, &program->op_capacity, program->op_count + 1,
                         sizeof(sb_program_op)))
        program->ops[program->op_count++] =
            (sb_program_op){.phase = phase, .op = op, .place = place, .arguments = arguments, .input_names = ""};
}

// NULL after a failure.
static sb_program_op *current_op(sb_program *program) {
    return program->arena.failed ? NULL : &program->ops[program->op_count - 1];
}

static void keep_until(sb_program *program, sb_value value, int64_t op) {
    if (program->arena.failed || value.buffer < SB_REGION_COUNT)
        return;
    sb_temporary *temporary = &program->temporaries[value.buffer - SB_REGION_COUNT];
    temporary->last_op = sb_max(temporary->last_op, op);
}

void sb_keep_result(sb_program *program, sb_value value) {
    keep_until(program, value, SB_KEPT);
}

static bool is_on_record(const sb_program_op *op, const char *name) {
    for (int64_t i = 0; i < op->input_count; i++)
        if (sb_equal(op->inputs[i].name, name))
            return true;
    for (int64_t i = 0; i < op->output_count; i++)
        if (sb_equal(op->outputs[i].value.name, name))
            return true;
    return false;
}

void sb_note_input(sb_program *program, sb_value value) {
    keep_until(program, value, program->op_count - 1);
    sb_program_op *op = current_op(program);
    if (!op || !value.name || is_on_record(op, value.name) ||
        !sb_arena_reserve(&program->arena, &op->inputs, &op->input_capacity, op->input_count + 1, sizeof value))
        return;
    if (!value.off_record)
        op->input_names =
            sb_arena_format(&program->arena, "%s%s%s", op->input_names, *op->input_names ? " " : "", value.name);
    op->inputs[op->input_count++] = value;
}

sb_value sb_name_output(sb_program *program, sb_value value, const char *name, sb_part part) {
    value.name = name;
    value.off_record = false;
    keep_until(program, value, program->op_count - 1);
    const char *shape = sb_arena_format(&program->arena, "%s%s", sb_dtype_name(value.tensor.dtype),
                                        sb_shape_format(&value.tensor.shape).text);
    sb_program_op *op = current_op(program);
    if (op && sb_arena_reserve(&program->arena, &op->outputs, &op->output_capacity, op->output_count + 1,
                               sizeof(sb_op_output)))
        op->outputs[op->output_count++] = (sb_op_output){value, shape, part};
    return value;
}

// A scalar at the start of the first region would look zeroed too, but that region holds images.
static int count_of(const sb_values *values) {
    int count = 0;
    while (count < SB_MAX_INPUTS && (values->item[count].buffer != 0 || values->item[count].tensor.shape.rank != 0))
        count++;
    return count;
}

sb_instruction *sb_emit(sb_program *program, const sb_launch *launch, const sb_values *inputs,
                        const sb_values *outputs) {
    sb_instruction instruction = {.launch = *launch};
    instruction.launch.input_count = count_of(inputs);
    instruction.launch.output_count = (int)sb_min(count_of(outputs), SB_MAX_OUTPUTS);
    for (int i = 0; i < instruction.launch.input_count; i++) {
        instruction.launch.in[i] = inputs->item[i].tensor;
        instruction.in[i] = (sb_address){inputs->item[i].buffer, inputs->item[i].offset};
        sb_note_input(program, inputs->item[i]);
    }
    for (int i = 0; i < instruction.launch.output_count; i++) {
        instruction.launch.out[i] = outputs->item[i].tensor;
        instruction.out[i] = (sb_address){outputs->item[i].buffer, outputs->item[i].offset};
        keep_until(program, outputs->item[i], program->op_count - 1);
    }
    sb_program_op *op = current_op(program);
    if (!op || !sb_arena_reserve(&program->arena, &op->instructions, &op->instruction_capacity,
                                 op->instruction_count + 1, sizeof instruction))
        return NULL;
    op->instructions[op->instruction_count] = instruction;
    return &op->instructions[op->instruction_count++];
}

static sb_values broadcast_all(sb_program *program, const sb_values *values, sb_shape shape) {
    sb_values wide = *values;
    for (int i = 0; i < count_of(values); i++) {
        sb_note_input(program, values->item[i]); // in its own shape
        wide.item[i].tensor = sb_broadcast(values->item[i].tensor, shape);
    }
    return wide;
}

sb_instruction *sb_map_into(sb_program *program, sb_formula formula, const sb_values *inputs, const float *constants,
                            const sb_values *outputs) {
    sb_launch launch = {.primitive = SB_MAP, .formula = formula};
    if (constants)
        memcpy(launch.constant, constants, sizeof launch.constant);
    sb_values wide = broadcast_all(program, inputs, outputs->item[0].tensor.shape);
    return sb_emit(program, &launch, &wide, outputs);
}

sb_value sb_map(sb_program *program, sb_formula formula, const sb_values *inputs, const float *constants) {
    sb_value result = sb_new_value(program, SB_F32, inputs->item[0].tensor.shape);
    sb_map_into(program, formula, inputs, constants, SB_LIST(result));
    return result;
}

void sb_reduce_into(sb_program *program, sb_combine combine, sb_formula formula, const sb_values *inputs,
                    const sb_values *outputs) {
    sb_values wide = broadcast_all(program, inputs, inputs->item[0].tensor.shape);
    sb_emit(program, &(sb_launch){.primitive = SB_REDUCE, .formula = formula, .combine = combine}, &wide, outputs);
}

sb_value sb_reduce(sb_program *program, sb_combine combine, sb_formula formula, const sb_values *inputs) {
    const sb_shape *shape = &inputs->item[0].tensor.shape;
    sb_value result = sb_new_value(program, SB_F32, SB_SHAPE(shape->size[shape->rank - 1]));
    sb_reduce_into(program, combine, formula, inputs, SB_LIST(result));
    return result;
}

sb_value sb_draw(sb_program *program, sb_stream stream, sb_shape shape, bool by_sample) {
    sb_value draws = sb_new_value(program, SB_F32, shape);
    sb_instruction *instruction = sb_emit(program, &(sb_launch){.primitive = SB_RANDOM, .draws = {.stream = stream}},
                                          SB_NO_VALUES, SB_LIST(draws));
    if (instruction && by_sample)
        instruction->draws_per_sample = sb_shape_count(&shape) / shape.size[0];
    return draws;
}
