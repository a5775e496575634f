#include "engine/replay/trial.h"

#include "engine/train/witness.h"

const sb_group *sb_group_of(const sb_trial_output *output, int contender) {
    for (int i = 0; i < output->group_count; i++)
        if (output->groups[i].contenders >> contender & 1)
            return &output->groups[i];
    return NULL;
}

bool sb_is_nearest(const sb_trial_output *output, const sb_group *group) {
    for (int i = 0; i < output->group_count; i++)
        if (output->groups[i].accuracy.error < group->accuracy.error)
            return false;
    return true;
}

static int64_t count_of(const sb_trial_output *output) {
    return sb_shape_count(&output->tensor.shape);
}

// Finds the group that has these bits, or starts it with a copy of them.
static sb_status join_group(sb_trial *trial, sb_trial_output *output, const void *elements, unsigned contenders) {
    sb_dtype dtype = output->tensor.dtype;
    sb_group *group = output->groups, *end = group + output->group_count;
    while (group < end && sb_count_differing(group->elements, elements, dtype, count_of(output)) > 0)
        group++;
    group->contenders |= contenders;
    if (group < end)
        return SB_OK;
    group->elements = sb_arena_allocate(&trial->tensors.arena, count_of(output), SB_ELEMENT_BYTES);
    if (!group->elements)
        return SB_NO_MEMORY;
    memcpy(group->elements, elements, (size_t)count_of(output) * SB_ELEMENT_BYTES);
    group->accuracy = sb_accuracy_of(elements, dtype, output->truth, count_of(output));
    group->differing_from_record = sb_count_differing(output->groups[0].elements, elements, dtype, count_of(output));
    output->group_count++;
    return SB_OK;
}

static bool has_contraction(const sb_isolated_op *op) {
    for (int64_t i = 0; i < op->instruction_count; i++)
        if (sb_is_contraction(&op->instructions[i].launch))
            return true;
    return false;
}

static const char *name_kernels(sb_arena *arena, const sb_isolated_op *op, const sb_kernel *kernels) {
    const char *names = "";
    for (int64_t i = 0; i < op->instruction_count; i++) {
        const sb_choice *choice = &kernels[i].choice;
        const char *name =
            sb_arena_format(arena, "%s%s", choice->name, sb_says_tf32(choice->settings) ? ", in TF32" : "");
        if (sb_is_contraction(&op->instructions[i].launch) && !sb_ends_with(names, name))
            names = sb_arena_format(arena, "%s%s%s", names, *names ? "; " : "", name);
    }
    return names;
}

// Works out the truth, and starts each output with the training's own result. `results` get room for a contender's.
static sb_status measure_record(sb_trial *trial, const sb_isolated_op *op, sb_arena *scratch, void **results) {
    double **truths = sb_arena_allocate(scratch, trial->output_count, sizeof *truths);
    if (!truths)
        return SB_NO_MEMORY;
    for (int i = 0; i < trial->output_count; i++) {
        sb_trial_output *output = &trial->outputs[i];
        truths[i] = output->truth = sb_arena_allocate(&trial->tensors.arena, count_of(output), sizeof(double));
        results[i] = sb_arena_allocate(scratch, count_of(output), SB_ELEMENT_BYTES);
        if (!truths[i] || !results[i])
            return SB_NO_MEMORY;
        sb_read_elements(&output->tensor, 0, count_of(output), results[i]);
    }
    SB_TRY(sb_run_isolated_in_float64(op, truths));
    for (int i = 0; i < trial->output_count; i++)
        SB_TRY(join_group(trial, &trial->outputs[i], results[i], 0));
    return SB_OK;
}

static sb_status compete(sb_arena *arena, sb_arena *scratch, sb_trial *trial, const sb_isolated_op *op,
                         sb_contenders *contenders) {
    sb_kernel *kernels = sb_arena_allocate(scratch, op->instruction_count, sizeof *kernels);
    void **results = sb_arena_allocate(scratch, trial->output_count, sizeof *results);
    if (!kernels || !results)
        return SB_NO_MEMORY;
    SB_TRY(measure_record(trial, op, scratch, results));
    for (int index = 0; index < contenders->count; index++) {
        sb_contender *contender = &contenders->items[index];
        if (!contender->backend || (contender->is_vendor && !has_contraction(op)))
            continue;
        sb_status status = sb_run_isolated(op, contender->backend, contender->is_pinned, kernels, results);
        SB_TRY(sb_excuse_contender(arena, contender, status));
        if (status != SB_OK)
            continue;
        trial->kernels[index] = contender->is_vendor ? name_kernels(arena, op, kernels) : NULL;
        for (int i = 0; i < trial->output_count; i++)
            SB_TRY(join_group(trial, &trial->outputs[i], results[i], 1U << index));
    }
    return sb_arena_status(arena);
}

sb_status sb_hold_trial(sb_arena *arena, sb_trial *trial, const sb_isolated_op *op, sb_contenders *contenders) {
    trial->outputs = sb_arena_allocate(arena, trial->tensors.output_count, sizeof *trial->outputs);
    if (!trial->outputs)
        return SB_NO_MEMORY;
    for (; trial->output_count < trial->tensors.output_count; trial->output_count++) {
        const sb_named_tensor *output = &trial->tensors.items[trial->tensors.input_count + trial->output_count];
        trial->outputs[trial->output_count] =
            (sb_trial_output){.name = sb_arena_copy(arena, output->name), .tensor = output->tensor};
    }
    if (op->instruction_count == 0)
        return sb_arena_status(arena);
    sb_arena scratch = {0};
    sb_status status = compete(arena, &scratch, trial, op, contenders);
    sb_arena_release(&scratch);
    return status;
}

// A contender's outputs, or with -1 the truth's.
static sb_status save_outputs(sb_arena *arena, const sb_trial *trial, int contender, const char *path) {
    sb_named_tensor *tensors = sb_arena_allocate(arena, trial->output_count, sizeof *tensors);
    if (!tensors || arena->failed)
        return SB_NO_MEMORY;
    for (int i = 0; i < trial->output_count; i++) {
        const sb_trial_output *output = &trial->outputs[i];
        void *elements = contender < 0 ? NULL : sb_group_of(output, contender)->elements;
        tensors[i] = (sb_named_tensor){output->name, sb_dense(elements, output->tensor.dtype, output->tensor.shape),
                                       contender < 0 ? output->truth : NULL};
    }
    sb_digest unused;
    return sb_safetensors_write(path, tensors, trial->output_count, &unused);
}

static const char *path_for(sb_arena *arena, const sb_trial *trial, const char *kind, bool replace) {
    return sb_safetensors_path(arena, sb_arena_format(arena, "%s.%s", trial->stem, kind), replace);
}

// Only if it has bits that no earlier file has.
static sb_status save_contender(sb_arena *arena, sb_trial *trial, int contender, const char *path) {
    for (sb_trial_output *output = trial->outputs; output < trial->outputs + trial->output_count; output++) {
        for (sb_group *group = output->groups; group < output->groups + output->group_count; group++) {
            if (group->file || !(group->contenders >> contender & 1))
                continue;
            group->file = trial->result_files[contender] = path;
        }
    }
    return trial->result_files[contender] ? save_outputs(arena, trial, contender, path) : SB_OK;
}

sb_status sb_save_trial(sb_arena *arena, sb_trial *trial, const sb_contenders *contenders, bool replace) {
    trial->file = sb_safetensors_path(arena, trial->stem, replace);
    SB_TRY(sb_arena_status(arena));
    SB_TRY(sb_save_op_tensors(&trial->tensors, trial->file));
    if (trial->outputs[0].group_count == 0)
        return SB_OK;
    trial->truth_file = path_for(arena, trial, "float64", replace);
    SB_TRY(save_outputs(arena, trial, -1, trial->truth_file));
    for (int i = 0; i < trial->output_count; i++)
        trial->outputs[i].groups[0].file = trial->file;
    for (int i = 0; i < contenders->count; i++)
        SB_TRY(save_contender(arena, trial, i, path_for(arena, trial, contenders->items[i].name, replace)));
    return SB_OK;
}
