#include "engine/graph/in_place.h"

static int count_uses(const sb_instruction *first, const sb_instruction *end, int64_t buffer) {
    int count = 0;
    for (const sb_instruction *each = first; each < end; each++) {
        for (int i = 0; i < each->launch.input_count; i++)
            count += each->in[i].buffer == buffer;
        for (int i = 0; i < each->launch.output_count; i++)
            count += each->out[i].buffer == buffer;
    }
    return count;
}

static bool is_output(const sb_program_op *op, int64_t buffer) {
    for (int64_t i = 0; i < op->output_count; i++)
        if (op->outputs[i].value.buffer == buffer)
            return true;
    return false;
}

// Two such operands of a map have each element at the same place.
static bool starts_a_temporary(const sb_tensor *tensor, sb_address address) {
    return address.buffer >= SB_REGION_COUNT && address.offset == 0 && sb_is_dense(tensor);
}

static void offer(sb_program *program, int64_t op_index, const sb_instruction *map) {
    const sb_program_op *op = &program->ops[op_index];
    int64_t target = map->out[0].buffer;
    if (!starts_a_temporary(&map->launch.out[0], map->out[0]) || count_uses(op->instructions, map + 1, target) > 1)
        return;
    sb_temporary *made = &program->temporaries[target - SB_REGION_COUNT];
    for (int i = 0; i < map->launch.input_count && made->first_op == op_index && !made->overwrites; i++) {
        int64_t source = map->in[i].buffer;
        if (!starts_a_temporary(&map->launch.in[i], map->in[i]) || is_output(op, source) ||
            count_uses(map, op->instructions + op->instruction_count, source) > 1)
            continue;
        const sb_temporary *spent = &program->temporaries[source - SB_REGION_COUNT];
        if (spent->last_op == op_index && spent->bytes == made->bytes)
            made->overwrites = source;
    }
}

void sb_offer_in_place(sb_program *program) {
    for (int64_t index = 0; index < program->op_count; index++)
        for (int64_t i = 0; i < program->ops[index].instruction_count; i++)
            if (program->ops[index].instructions[i].launch.primitive == SB_MAP)
                offer(program, index, &program->ops[index].instructions[i]);
}
