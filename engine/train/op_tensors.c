#include "engine/train/op_tensors.h"

#include "engine/kernels/transfer.h"

static bool is_overwritten(const sb_program_op *op, const sb_value *input) {
    for (int64_t i = 0; i < op->output_count; i++)
        if (sb_equal(op->outputs[i].value.name, input->name))
            return true;
    return false;
}

sb_status sb_copy_inputs(sb_op_tensors *tensors, const sb_backend *backend, const sb_program_op *op) {
    sb_arena *arena = &tensors->arena;
    tensors->items = sb_arena_allocate(arena, op->input_count + op->output_count, sizeof *tensors->items);
    if (!tensors->items)
        return SB_NO_MEMORY;
    for (int64_t i = 0; i < op->input_count; i++) {
        const sb_value *input = &op->inputs[i];
        sb_named_tensor *copy = &tensors->items[tensors->input_count++];
        *copy = (sb_named_tensor){
            sb_arena_format(arena, "%s%s", input->name, is_overwritten(op, input) ? ".before" : ""), input->tensor};
        SB_TRY(sb_copy_tensor(backend, arena, &copy->tensor));
    }
    return sb_arena_status(arena);
}

sb_status sb_copy_outputs(sb_op_tensors *tensors, const sb_backend *backend, const sb_program_op *op) {
    for (int64_t i = 0; i < op->output_count; i++) {
        const sb_value *output = &op->outputs[i].value;
        sb_named_tensor *copy = &tensors->items[tensors->input_count + tensors->output_count++];
        *copy = (sb_named_tensor){sb_arena_copy(&tensors->arena, output->name), output->tensor};
        SB_TRY(sb_copy_tensor(backend, &tensors->arena, &copy->tensor));
    }
    return sb_arena_status(&tensors->arena);
}

sb_status sb_save_op_tensors(const sb_op_tensors *tensors, const char *path) {
    sb_digest unused;
    return sb_safetensors_write(path, tensors->items, tensors->input_count + tensors->output_count, &unused);
}

void sb_op_tensors_release(sb_op_tensors *tensors) {
    sb_arena_release(&tensors->arena);
    *tensors = (sb_op_tensors){0};
}

const char *sb_dump_stem(sb_arena *arena, const char *stem, int64_t step, const sb_program_op *op, int shard) {
    stem = sb_arena_format(arena, "%s.step%lld.%s.%s", stem, (long long)step, op->place, sb_phase_names[op->phase]);
    return shard < 0 ? stem : sb_arena_format(arena, "%s.shard%d", stem, shard);
}
