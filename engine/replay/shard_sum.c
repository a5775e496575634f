#include "engine/replay/shard_sum.h"

#include "engine/kernels/transfer.h"
#include "engine/train/trainer.h"

sb_status sb_keep_shard_gradients(sb_shard_gradients *kept, const sb_backend *backend, const sb_program_op *op,
                                  int shard, const char *weight) {
    for (int64_t i = 0; i < op->output_count; i++) {
        sb_value gradient = op->outputs[i].value;
        if (gradient.buffer != SB_REGION_GRADIENTS ||
            (weight && !sb_equal(gradient.name, sb_arena_format(&kept->arena, "%s.grad", weight))))
            continue;
        if (!sb_arena_reserve(&kept->arena, &kept->items, &kept->capacity, kept->count + 1, sizeof gradient))
            return SB_NO_MEMORY;
        gradient.name = sb_arena_format(&kept->arena, "%s.shard%d", gradient.name, shard);
        SB_TRY(sb_copy_tensor(backend, &kept->arena, &gradient.tensor));
        kept->items[kept->count++] = gradient;
    }
    return sb_arena_status(&kept->arena);
}

// Leaves the sum in the first term.
static void write_tree(sb_program_op *sum, const sb_value *terms, int64_t count) {
    if (count <= 1)
        return;
    int64_t left = sb_left_subtree(count);
    write_tree(sum, terms, left);
    write_tree(sum, terms + left, count - left);
    sum->instructions[sum->instruction_count++].launch =
        (sb_launch){SB_MAP, 2, 1, {terms[0].tensor, terms[left].tensor}, {terms[0].tensor}, .formula = SB_FORMULA_add};
}

sb_status sb_write_shard_sum(sb_shard_gradients *kept, const sb_program_op *recorded, sb_program_op *sum) {
    *sum = (sb_program_op){.outputs = sb_arena_allocate(&kept->arena, 1, sizeof(sb_op_output)), .output_count = 1};
    for (const sb_value *term = kept->items; term < kept->items + kept->count; term++) {
        if (term->offset != recorded->outputs[0].value.offset)
            continue;
        if (!sb_arena_reserve(&kept->arena, &sum->inputs, &sum->input_capacity, sum->input_count + 1, sizeof *term))
            return SB_NO_MEMORY;
        sum->inputs[sum->input_count++] = *term;
    }
    sum->instructions = sb_arena_allocate(&kept->arena, sum->input_count, sizeof(sb_instruction));
    if (!sum->outputs || !sum->instructions)
        return SB_NO_MEMORY;
    if (sum->input_count == 0)
        return SB_FAIL(SB_INVALID, "no shard wrote a gradient of %s", recorded->place);
    write_tree(sum, sum->inputs, sum->input_count);
    sum->outputs[0] = recorded->outputs[0];
    sum->outputs[0].value.tensor = sum->inputs[0].tensor;
    return SB_OK;
}
